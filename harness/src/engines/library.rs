//! Shared libraries, kept apart where they could be mistaken for one another.
//!
//! The loader holds one library per soname and one definition per C++ inline static, so two builds
//! loaded side by side may both run the first one's code. A link-map namespace of its own gives a
//! library its own copy of everything it needs, down to the C library.

#![allow(unsafe_code)]

use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};

/// Whether [`Namespace::Own`] has any effect on this system.
pub(super) const CAN_ISOLATE: bool = cfg!(all(target_os = "linux", target_env = "gnu"));

/// Where a library looks for the libraries it needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Namespace {
    /// Among the harness's own, as in any program, unless one of those is too old for it.
    Shared,
    Own,
}

/// A loaded library. It is never unloaded: its threads may outlive any plan.
pub(super) struct Library {
    handle: ManuallyDrop<libloading::Library>,
    files: Vec<PathBuf>,
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    code: crate::machine::system::CodePages,
}

impl Library {
    pub(super) fn open(path: &Path, namespace: Namespace) -> anyhow::Result<Self> {
        let_faults_kill();
        match namespace {
            Namespace::Shared => open_shared(path).or_else(|_| open_apart(path)),
            Namespace::Own => open_apart(path),
        }
    }

    fn new(handle: libloading::Library) -> Self {
        Self {
            handle: ManuallyDrop::new(handle),
            files: Vec::new(),
            #[cfg(all(target_os = "linux", target_env = "gnu"))]
            code: Default::default(),
        }
    }

    /// Moves the code in the library's own namespace, but for the C library's, to other pages.
    pub(super) fn relocate_code(&self) {
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        self.code.relocate();
    }

    /// The files loaded into the library's own namespace; none if it has no such thing.
    pub(super) fn files(&self) -> &[PathBuf] {
        &self.files
    }

    /// A function of the library or of one that it needs.
    ///
    /// # Safety
    /// `F` must be a function pointer with the signature that `name` really has.
    pub(super) unsafe fn function<F: Copy>(&self, name: &str) -> anyhow::Result<F> {
        // SAFETY: the caller vouches for the type, and the code stays mapped for ever.
        let symbol = unsafe { self.handle.get::<F>(name.as_bytes()) };
        Ok(*symbol
            .ok()
            .with_context(|| format!("it does not export `{name}`"))?)
    }

    /// Ends the calling thread's OpenMP team, if the library uses OpenMP.
    ///
    /// GCC's runtime counts idle teams too, and once all have more threads than there are CPUs,
    /// it lets workers sleep between calls.
    pub(super) fn end_openmp_team(&self) {
        type Pause = unsafe extern "C" fn(i32) -> i32;
        const SOFT: i32 = 1;
        // SAFETY: that is the signature in omp.h, and this thread is in no parallel region.
        let _ = unsafe {
            self.function::<Pause>("omp_pause_resource_all")
                .map(|f| f(SOFT))
        };
    }

    /// Makes the calling thread fit to run the library's code.
    ///
    /// A C library sets up its character tables only for the threads that it started itself.
    pub(super) fn adopt_thread(&self) {
        type UseLocale = unsafe extern "C" fn(isize) -> isize;
        const GLOBAL_LOCALE: isize = -1;
        if CAN_ISOLATE {
            // SAFETY: that is glibc's `uselocale`, and every thread starts in the global locale.
            let _ = unsafe {
                self.function::<UseLocale>("uselocale")
                    .map(|f| f(GLOBAL_LOCALE))
            };
        }
    }
}

impl Drop for Library {
    /// `exit` flushes the streams of the harness's C library only.
    fn drop(&mut self) {
        type Flush = unsafe extern "C" fn(*mut libc::FILE) -> i32;
        // SAFETY: that is `fflush`, for which null means all streams.
        let _ = unsafe {
            self.function::<Flush>("fflush")
                .map(|f| f(std::ptr::null_mut()))
        };
    }
}

/// Rust's handler for stack overflows swallows the first fault that a library raises by hand.
fn let_faults_kill() {
    static ONCE: std::sync::Once = std::sync::Once::new();
    ONCE.call_once(|| {
        #[cfg(unix)]
        for signal in [libc::SIGSEGV, libc::SIGBUS] {
            // SAFETY: the default action is always valid, and no library has set its own yet.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
        }
    });
}

fn open_shared(path: &Path) -> anyhow::Result<Library> {
    // SAFETY: this runs the library's initialisers, which the user asked for by naming it.
    let handle = unsafe {
        // All symbols are bound now, so that a missing one is an error here and not a crash later.
        #[cfg(unix)]
        let handle =
            libloading::os::unix::Library::open(Some(path), libc::RTLD_NOW | libc::RTLD_LOCAL);
        #[cfg(not(unix))]
        let handle = libloading::os::windows::Library::new(path);
        handle
    };
    Ok(Library::new(
        handle.map_err(|error| anyhow!("{error}"))?.into(),
    ))
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
use glibc::open_apart;
#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
use open_shared as open_apart;

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod glibc {
    use std::ffi::{CStr, CString, OsStr, c_char, c_void};
    use std::os::unix::ffi::OsStrExt;
    use std::path::{Path, PathBuf};
    use std::sync::atomic::{AtomicUsize, Ordering};

    use anyhow::{Context, bail, ensure};
    use libloading::os::unix::Library;

    use crate::machine::system::CodePages;

    /// The first `pthread_key_t` of each namespace.
    ///
    /// Every C library numbers its keys from zero, but a thread has one table of values for all of
    /// them. The table's first 32 slots, which no C library has to allocate or free, are shared out
    /// by halving.
    const FIRST_KEYS: [usize; 8] = [8, 20, 14, 26, 11, 17, 23, 29];

    static NAMESPACES: AtomicUsize = AtomicUsize::new(0);

    pub(super) fn open_apart(path: &Path) -> anyhow::Result<super::Library> {
        let first_key = FIRST_KEYS
            .get(NAMESPACES.fetch_add(1, Ordering::Relaxed))
            .with_context(|| format!("one run takes at most {} libraries", FIRST_KEYS.len()))?;
        let threads = open_in(libc::LM_ID_NEWLM, c"libpthread.so.0")?;
        let mut namespace: libc::Lmid_t = 0;
        // SAFETY: the handle is open, and this request writes one `Lmid_t`.
        let failed =
            unsafe { libc::dlinfo(threads, libc::RTLD_DI_LMID, (&raw mut namespace).cast()) };
        ensure!(failed == 0, "the loader does not name its new namespace");
        skip_keys(threads, *first_key)?;
        let path = CString::new(path.as_os_str().as_bytes())?;
        let (handle, code) = CodePages::loaded_by(|| open_in(namespace, &path));
        // SAFETY: `dlmopen` gives the same kind of handle as `dlopen`.
        let handle = unsafe { Library::from_raw(handle?) };
        let mut library = super::Library::new(handle.into());
        (library.files, library.code) = (files_after(threads), code);
        Ok(library)
    }

    /// The start of `struct link_map` in link.h.
    #[repr(C)]
    struct LinkMap {
        _address: usize,
        name: *const c_char,
        _dynamic: usize,
        next: *const LinkMap,
    }

    /// The file behind `handle`, and all that were loaded into its namespace later.
    fn files_after(handle: *mut c_void) -> Vec<PathBuf> {
        let mut first: *const LinkMap = std::ptr::null();
        // SAFETY: the handle is open, this request writes one pointer, and the list that it leads
        // to holds C strings and changes only when this thread loads another library.
        unsafe {
            libc::dlinfo(handle, libc::RTLD_DI_LINKMAP, (&raw mut first).cast());
            std::iter::successors(first.as_ref(), |map| map.next.as_ref())
                .map(|map| Path::new(OsStr::from_bytes(CStr::from_ptr(map.name).to_bytes())))
                .filter_map(|file| {
                    Some(file.parent()?.canonicalize().ok()?.join(file.file_name()?))
                })
                .collect()
        }
    }

    fn skip_keys(threads: *mut c_void, count: usize) -> anyhow::Result<()> {
        type Create = unsafe extern "C" fn(*mut libc::pthread_key_t, *const c_void) -> i32;
        // SAFETY: the handle is open, and is not closed here.
        let threads = std::mem::ManuallyDrop::new(unsafe { Library::from_raw(threads) });
        // SAFETY: that is the signature of `pthread_key_create`.
        let create = unsafe { threads.get::<Create>(b"pthread_key_create") }?;
        for _ in 0..count {
            // SAFETY: the key is written to a live variable, and a destructor is optional.
            unsafe { create(&mut 0, std::ptr::null()) };
        }
        Ok(())
    }

    fn open_in(namespace: libc::Lmid_t, path: &CStr) -> anyhow::Result<*mut c_void> {
        // SAFETY: this runs the library's initialisers, which the user asked for by naming it.
        let handle = unsafe { libc::dlmopen(namespace, path.as_ptr(), libc::RTLD_NOW) };
        if handle.is_null() {
            // SAFETY: after a failure `dlerror` gives a C string, valid until this thread's next.
            let cause = unsafe { CStr::from_ptr(libc::dlerror()) };
            bail!("{}", cause.to_string_lossy());
        }
        Ok(handle)
    }
}
