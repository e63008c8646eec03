//! The `tinacos` program.

fn main() {}
