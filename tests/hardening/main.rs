//! The real program against bad clients, crashes and bad disks.
//!
//! `docs/durability.md` says how to run the ignored tests and the long forms.
#![cfg(all(feature = "cli", target_os = "linux"))]

#[path = "../support/mod.rs"]
mod support;

/// Makes a plain and a TLS test of each function that takes a [`target::Transport`].
macro_rules! on_both_transports {
    ($($name:ident),+ $(,)?) => {
        mod plain {
            $(#[test]
            fn $name() {
                super::$name(crate::target::Transport::Plain);
            })+
        }

        #[cfg(feature = "tls")]
        mod tls {
            $(#[test]
            #[ignore = "needs openssl"]
            fn $name() {
                super::$name(crate::target::Transport::Tls);
            })+
        }
    };
}

mod bad_input;
#[cfg(feature = "tls")]
mod certificates;
mod clock;
mod crashes;
mod disks;
mod exhaustion;
mod floods;
mod scale;
mod sieges;
mod stalls;
mod target;
