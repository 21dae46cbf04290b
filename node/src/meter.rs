//! How far this process's long work has come, for a command to show.

use parking_lot::Mutex;

#[derive(Clone, Default)]
pub struct Stage {
    pub name: String,
    pub done: u64,
    /// Zero if it is not known.
    pub total: u64,
}

impl std::fmt::Display for Stage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let share = (100 * self.done).checked_div(self.total).map(|percent| format!(": {}%", percent.min(100)));
        write!(f, "{}{}", self.name, share.unwrap_or_default())
    }
}

#[derive(Default)]
pub struct Meter(Mutex<Stage>);

impl Meter {
    pub fn begin(&self, name: String, total: u64) {
        *self.0.lock() = Stage { name, done: 0, total };
    }

    pub fn advance(&self, by: u64) {
        self.0.lock().done += by;
    }

    pub fn stage(&self) -> Stage {
        self.0.lock().clone()
    }
}
