//! Engine libraries for the tests to load.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{Finished, Sandbox};

/// `fixtures/flawed.c` has its flaw in this case, and none in [`SOUND`].
pub const CHOSEN: &str = "reorder f32 3x5x2x2 abcd aBcd8b";
pub const SOUND: &str = "copy u8 4x8 ab";

fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub fn example() -> PathBuf {
    workspace().join("kernels/engine/examples/simple.c")
}

pub fn fixture(name: &str) -> PathBuf {
    workspace().join("harness/tests/cli/fixtures").join(name)
}

/// A shell command that builds `source` into `library`.
pub fn cc(source: &Path, library: &str, flags: &str) -> String {
    let quoted = |path: &Path| {
        shlex::try_quote(path.to_str().unwrap())
            .unwrap()
            .into_owned()
    };
    format!(
        "cc -O1 -Wall -Wextra -Werror -shared -fPIC -pthread -I {} -I {} {} -o {library} {flags}",
        quoted(&workspace().join("kernels/engine/include")),
        quoted(example().parent().unwrap()),
        quoted(source),
    )
}

/// A shell command that builds `fixtures/flawed.c` into `library`.
pub fn cc_flawed(library: &str, flags: &str) -> String {
    cc(&fixture("flawed.c"), library, flags)
}

/// `liblayoutbench_engine.so`, which cargo builds beside this test as a dependency.
pub fn own_library() -> PathBuf {
    let name = format!("{DLL_PREFIX}layoutbench_engine{DLL_SUFFIX}");
    std::env::current_exe().unwrap().with_file_name(name)
}

impl Sandbox {
    /// Runs a shell script in the sandbox, and gives what it printed.
    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).current_dir(self.path(""));
        for variable in ["GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE"] {
            shell.env_remove(variable);
        }
        Finished::of(&mut shell).exits(0).stdout
    }

    /// Builds `folder/libengine.so`, whose [`CHOSEN`] case takes as long as its `libcore.so` says.
    pub fn engine_with_core(&self, folder: &str, microseconds: u32) {
        let source = format!("int core_microseconds(void) {{ return {microseconds}; }}");
        let core = self.write(&format!("{folder}/core.c"), source);
        let link = "'-DMICROSECONDS=core_microseconds()' -L. -lcore -Wl,-rpath,'$ORIGIN'";
        self.shell(&format!(
            "cd {folder}; {}; {}",
            cc(&core, "libcore.so", "-Wl,-soname,libcore.so"),
            cc_flawed("libengine.so", link)
        ));
    }
}
