//! What a worker's handler has seen, and the rules for that.

use std::time::Duration;

pub struct Job {
    pub key: Option<usize>,
    pub size: usize,
    pub takes: Duration,
    /// How many of its first attempts fail.
    pub failures: u32,
    pub panics: bool,
    pub attempts: u32,
    pub handled: u32,
    pub dead_letters: u32,
    /// How often it was found in its source at the end.
    pub left: u32,
}

#[derive(Default)]
pub struct Ledger {
    pub jobs: Vec<Job>,
    /// The numbers of the jobs whose handlers are running.
    running: Vec<usize>,
    pub faults: Vec<String>,
    /// Cuts, kills and restarts of the broker, each of which excuses duplicates.
    pub losses: usize,
    pub stops: usize,
    pub unclean_stop: Option<String>,
    is_out_of_order: bool,
}

impl Job {
    pub fn is_done(&self) -> bool {
        self.handled + self.dead_letters > 0
    }
}

impl Ledger {
    pub fn begin(&mut self, number: usize, concurrency: usize) {
        let key = self.jobs[number].key;
        let shares_key = |other: &Job| key.is_some() && other.key == key;
        if self.running.len() >= concurrency || self.running.iter().any(|&other| shares_key(&self.jobs[other])) {
            self.faults.push(format!("m{number} started beside {:?}", self.running));
        }
        self.is_out_of_order |= self.jobs[number + 1..].iter().any(|later| shares_key(later) && later.attempts > 0);
        self.jobs[number].attempts += 1;
        self.running.push(number);
    }

    pub fn end(&mut self, number: usize) {
        let place = self.running.iter().position(|&other| other == number);
        self.running.remove(place.expect("it has begun"));
    }

    pub fn judge(&mut self, attempts: u32) {
        self.faults.extend(self.unclean_stop.take().filter(|_| self.losses == 0));
        if self.is_out_of_order && self.losses + self.stops == 0 {
            self.faults.push("the messages of a key ran out of order".into());
        }
        for (number, job) in self.jobs.iter().enumerate() {
            let fault = if job.dead_letters > 0 && job.failures.min(job.attempts) < attempts {
                "is a dead letter before its last attempt"
            } else if self.losses == 0 && job.handled + job.dead_letters + job.left > 1 {
                "came twice, and no lost connection explains that"
            } else if self.losses + self.stops == 0 && job.attempts > attempts {
                "was tried too often"
            } else {
                continue;
            };
            self.faults.push(format!("m{number} {fault}"));
        }
    }
}
