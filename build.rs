//! Links the executable at a fixed address.
//!
//! Every command and every supervisor starts this executable. At a random address, each start first rewrites 20,000
//! pointers, and keeps a private copy of the pages that hold them. The heap, the stack and the libraries stay random.

fn main() {
    println!("cargo::rustc-link-arg-bins=-no-pie");
    println!("cargo::rerun-if-changed=build.rs");
}
