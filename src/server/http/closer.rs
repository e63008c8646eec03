//! Closing a connection costs as much as answering it. So when one change ends thousands of
//! holds, all are answered first, and closed afterwards on another thread.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use super::Shared;
use super::reply::Outlet;
use crate::locks::Unpoisoned;
use crate::os;

/// With fewer holds there is nothing to gain.
const FEW_HOLDS: usize = 64;
/// The burst is over after a pause without answers, or after so many looks.
const PAUSE: Duration = Duration::from_millis(20);
const LOOKS: usize = 15;

pub struct Closer {
    answered: Mutex<Vec<Outlet>>,
    /// Each client comes straight back, and then takes two more descriptors.
    most_holds: usize,
}

impl Closer {
    pub fn new() -> Self {
        Self { answered: Mutex::default(), most_holds: os::descriptor_limit() / 3 }
    }
}

pub fn close(shared: &Arc<Shared>, outlet: Outlet) {
    let holds = shared.connections.holds.load(Relaxed);
    let mut answered = shared.closer.answered.lock().unpoisoned();
    if holds < FEW_HOLDS || holds + answered.len() > shared.closer.most_holds {
        return;
    }
    answered.push(outlet);
    if answered.len() == 1 {
        drop(answered);
        let later = shared.clone();
        shared.pool.run(move || close_after_burst(&later.closer));
    }
}

fn close_after_burst(closer: &Closer) {
    let mut count = 1;
    for _ in 0..LOOKS {
        thread::sleep(PAUSE);
        if std::mem::replace(&mut count, closer.answered.lock().unpoisoned().len()) == count {
            break;
        }
    }
    let answered = std::mem::take(&mut *closer.answered.lock().unpoisoned());
    drop(answered);
}
