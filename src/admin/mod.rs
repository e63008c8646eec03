//! The operator's calls: search, history, namespaces, accounts, import and export.
