//! Parsing, checking and flattening the formats that configs are written in.
