//! Files that stay current, for programs that know nothing of Nacos.
