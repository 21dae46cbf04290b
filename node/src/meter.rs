//! How far this process's long work has come, for a command to show.

use parking_lot::Mutex;

#[derive(Clone, Default)]
pub struct Phase {
    pub name: String,
    pub done: u64,
    /// Zero if it is not known.
    pub total: u64,
}

impl std::fmt::Display for Phase {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let share = (100 * self.done).checked_div(self.total).map(|percent| format!(": {}%", percent.min(100)));
        write!(f, "{}{}", self.name, share.unwrap_or_default())
    }
}

#[derive(Default)]
pub struct Meter(Mutex<Phase>);

impl Meter {
    pub fn begin(&self, name: String, total: u64) {
        *self.0.lock() = Phase { name, done: 0, total };
    }

    pub fn advance(&self, by: u64) {
        self.0.lock().done += by;
    }

    pub fn phase(&self) -> Phase {
        self.0.lock().clone()
    }
}
