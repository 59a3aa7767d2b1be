//! A long queue has many jobs and few shapes, so like jobs keep one copy between them.

use super::Shape;
use serde::{Deserialize, Serialize};
use std::{
    collections::HashSet,
    ops::{Deref, DerefMut},
    sync::Arc,
};

const MOST_SHAPES: usize = 4096;

/// Changing it leaves the other holders' alone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SharedShape(Arc<Shape>);

impl From<Shape> for SharedShape {
    fn from(shape: Shape) -> SharedShape {
        SharedShape(Arc::new(shape))
    }
}

impl Deref for SharedShape {
    type Target = Shape;

    fn deref(&self) -> &Shape {
        &self.0
    }
}

impl DerefMut for SharedShape {
    fn deref_mut(&mut self) -> &mut Shape {
        Arc::make_mut(&mut self.0)
    }
}

#[derive(Default)]
pub struct RecentShapes(HashSet<SharedShape>);

impl RecentShapes {
    pub fn share(&mut self, shape: &mut SharedShape) {
        if self.0.len() == MOST_SHAPES {
            self.0.clear();
        }
        match self.0.get(shape) {
            Some(known) => *shape = known.clone(),
            None => _ = self.0.insert(shape.clone()),
        }
    }
}
