//! Typed configs that stay current.
