//! Sockets, workers and limits: the only module that knows tiny_http.
