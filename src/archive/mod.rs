//! Configs as Nacos zips and as plain folders.
