//! Getting, publishing and watching configs.
