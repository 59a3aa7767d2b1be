//! Records that leave their unset fields out of JSON.

/// For `skip_serializing_if`, so that stored and sent requests hold only what was set.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Declares a record whose fields are all optional in JSON and left out while unset.
macro_rules! sparse_record {
    ($(#[$meta:meta])* pub struct $name:ident { $($(#[$doc:meta])* pub $field:ident: $kind:ty,)* }) => {
        #[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
        $(#[$meta])*
        #[serde(default)]
        pub struct $name { $($(#[$doc])* #[serde(skip_serializing_if = "is_default")] pub $field: $kind,)* }
    };
}
