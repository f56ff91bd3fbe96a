//! Which engine's code is running, in memory that a supervising process can read.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize};

static PUBLISHED: OnceLock<&'static Activity> = OnceLock::new();

/// All zeros is its empty state.
pub(crate) struct Activity {
    /// How many threads are inside an engine, and the last engine entered.
    inside: AtomicUsize,
    engine: AtomicUsize,
    /// The library whose initialisers are running.
    loading: SharedText,
    /// Raised with every call. The timing threads of different nodes do not share a counter.
    calls: [Counter; 64],
}

#[repr(align(128))]
struct Counter(AtomicU64);

/// Whose code it is.
pub(crate) enum Running {
    /// By its place among the run's engines.
    Engine(usize),
    Loading(String),
}

impl Activity {
    /// From now on, calls are noted here.
    pub fn publish(&'static self) {
        PUBLISHED.get_or_init(|| self);
    }

    pub fn running(&self) -> Option<Running> {
        match self.loading.get() {
            library if !library.is_empty() => Some(Running::Loading(library)),
            _ => {
                (self.inside.load(Relaxed) > 0).then(|| Running::Engine(self.engine.load(Relaxed)))
            }
        }
    }

    /// Stands still for as long as one call lasts.
    pub fn progress(&self) -> u64 {
        self.calls.iter().map(|calls| calls.0.load(Relaxed)).sum()
    }

    pub fn clear(&self) {
        self.inside.store(0, Relaxed);
        self.loading.set("");
    }

    fn own_counter(&self) -> &Counter {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static THREAD: usize = THREADS.fetch_add(1, Relaxed));
        &self.calls[THREAD.with(|thread| *thread) % self.calls.len()]
    }
}

impl Counter {
    /// No locked instruction, since this is inside the timing.
    #[inline(always)]
    fn raise(&self) {
        self.0.store(self.0.load(Relaxed) + 1, Relaxed);
    }
}

/// Records a crash or a hang against the running engine, for as long as it lives.
pub(crate) struct EngineCall(Option<&'static Counter>);

impl EngineCall {
    pub fn enter(index: usize) -> Self {
        Self(PUBLISHED.get().map(|activity| {
            activity.own_counter().raise();
            activity.engine.store(index, Relaxed);
            activity.inside.fetch_add(1, Relaxed);
            activity.own_counter()
        }))
    }

    /// Gives the next call the whole time limit.
    #[inline(always)]
    pub fn count_call(&self) {
        if let Some(counter) = self.0 {
            counter.raise();
        }
    }
}

impl Drop for EngineCall {
    fn drop(&mut self) {
        if let Some(activity) = PUBLISHED
            .get()
            .filter(|_| self.0.is_some() && !std::thread::panicking())
        {
            activity.inside.fetch_sub(1, Relaxed);
        }
    }
}

/// Records a crash or a hang during `load` against `library`.
pub(super) fn while_loading<T>(library: &str, load: impl FnOnce() -> T) -> T {
    let set = |text| {
        if let Some(activity) = PUBLISHED.get() {
            activity.own_counter().raise();
            activity.loading.set(text);
        }
    };
    set(library);
    let loaded = load();
    set("");
    loaded
}

/// Text in shared memory, ended by a zero.
pub(crate) struct SharedText([AtomicU8; 1 << 16]);

impl SharedText {
    pub fn set(&self, text: &str) {
        for (slot, byte) in self.0.iter().zip(text.bytes().chain([0])) {
            slot.store(byte, Relaxed);
        }
    }

    pub fn get(&self) -> String {
        let bytes = self.0.iter().map(|slot| slot.load(Relaxed));
        String::from_utf8_lossy(&Vec::from_iter(bytes.take_while(|&byte| byte != 0))).into_owned()
    }
}
