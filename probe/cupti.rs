//! Finds and loads CUPTI. The signatures are those of `cupti_activity.h` and `cupti_callbacks.h`.

use crate::system;
use std::collections::BTreeSet;
use std::ffi::{CStr, CString, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const NAME: &str = "libcupti.so";
const IN_PYTHON_PACKAGES: [&str; 2] = ["nvidia/cuda_cupti/lib", "triton/backends/nvidia/lib/cupti"];
const IN_A_TOOLKIT: [&str; 3] = ["lib64", "extras/CUPTI/lib64", "lib"];

pub type Status = u32;
pub type Handle = *mut c_void;
type Request = unsafe extern "C" fn(&mut *mut u8, &mut usize, &mut usize);
type Complete = unsafe extern "C" fn(Handle, u32, *mut u8, usize, usize);
type Callback = unsafe extern "C" fn(Handle, u32, u32, *const c_void);

pub struct Cupti {
    pub register: extern "C" fn(Request, Complete) -> Status,
    pub enable: extern "C" fn(u32) -> Status,
    pub flush_all: extern "C" fn(u32) -> Status,
    pub next_record: unsafe extern "C" fn(*mut u8, usize, &mut *const u8) -> Status,
    pub dropped: unsafe extern "C" fn(Handle, u32, &mut usize) -> Status,
    pub timestamp: extern "C" fn(&mut u64) -> Status,
    pub subscribe: extern "C" fn(&mut Handle, Callback, Handle) -> Status,
    pub enable_domain: unsafe extern "C" fn(u32, Handle, u32) -> Status,
    describe: extern "C" fn(Status, &mut *const c_char) -> Status,
}

impl Cupti {
    pub fn load(path: &Path) -> Option<Cupti> {
        /// `F` must be the function's type.
        unsafe fn find<F>(library: Handle, name: &CStr) -> Option<F> {
            // SAFETY: the library is open, and a function is as large as a pointer.
            unsafe {
                let address = system::dlsym(library, name.as_ptr());
                (!address.is_null()).then(|| std::mem::transmute_copy(&address))
            }
        }
        let path = CString::new(path.as_os_str().as_bytes()).ok()?;
        // SAFETY: the library is never closed, and each field has its function's type.
        unsafe {
            let library =
                Some(system::dlopen(path.as_ptr(), system::RTLD_NOW)).filter(|it| !it.is_null())?;
            Some(Cupti {
                register: find(library, c"cuptiActivityRegisterCallbacks")?,
                enable: find(library, c"cuptiActivityEnable")?,
                flush_all: find(library, c"cuptiActivityFlushAll")?,
                next_record: find(library, c"cuptiActivityGetNextRecord")?,
                dropped: find(library, c"cuptiActivityGetNumDroppedRecords")?,
                timestamp: find(library, c"cuptiGetTimestamp")?,
                subscribe: find(library, c"cuptiSubscribe")?,
                enable_domain: find(library, c"cuptiEnableDomain")?,
                describe: find(library, c"cuptiGetResultString")?,
            })
        }
    }

    pub fn check(&self, status: Status) -> Result<(), String> {
        if status == 0 {
            return Ok(());
        }
        let mut name = c"an unknown error".as_ptr();
        (self.describe)(status, &mut name);
        // SAFETY: CUPTI's names are constant strings.
        let name = (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) }.to_string_lossy());
        Err(format!("{} ({status})", name.unwrap_or_default()))
    }
}

/// The best first: the one that the program has loaded, the user's, the program's own, the machine's.
pub fn candidates() -> Vec<PathBuf> {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap_or_default();
    let loaded: BTreeSet<&Path> = maps
        .lines()
        .filter_map(|line| Some(Path::new(&line[line.find('/')?..])))
        .collect();
    // Two in one process would contend for the driver.
    if let Some(own) = loaded.iter().find(|path| is_named(path, NAME)) {
        return vec![own.into()];
    }
    let listed = |name| {
        Vec::from_iter(
            std::env::var_os(name)
                .iter()
                .flat_map(std::env::split_paths),
        )
    };
    let mut folders = listed("LD_LIBRARY_PATH");
    let above = loaded.iter().flat_map(|path| path.ancestors());
    let packages =
        above.filter(|it| it.ends_with("site-packages") || it.ends_with("dist-packages"));
    for packages in BTreeSet::from_iter(packages) {
        folders.extend(
            entries(&packages.join("nvidia"), "cu1")
                .iter()
                .map(|it| it.join("lib")),
        );
        folders.extend(IN_PYTHON_PACKAGES.map(|it| packages.join(it)));
    }
    let runtimes = loaded.iter().filter(|path| is_named(path, "libcudart.so"));
    folders.extend(runtimes.filter_map(|path| Some(path.parent()?.to_owned())));
    let mut toolkits = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"]
        .map(listed)
        .concat();
    let compilers = listed("PATH")
        .into_iter()
        .filter(|folder| folder.join("nvcc").exists());
    toolkits.extend(compilers.filter_map(|folder| Some(folder.parent()?.to_owned())));
    toolkits.extend(["/usr/local/cuda", "/opt/cuda"].map(PathBuf::from));
    folders.extend(
        toolkits
            .iter()
            .flat_map(|toolkit| IN_A_TOOLKIT.map(|it| toolkit.join(it))),
    );
    folders.push(format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH).into());
    folders
        .iter()
        .filter_map(|folder| entries(folder, NAME).into_iter().next())
        .collect()
}

fn is_named(path: &Path, start: &str) -> bool {
    path.file_name()
        .is_some_and(|name| name.as_bytes().starts_with(start.as_bytes()))
}

/// The newest version first.
fn entries(folder: &Path, start: &str) -> Vec<PathBuf> {
    let all = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let named = all
        .map(|entry| entry.path())
        .filter(|path| is_named(path, start));
    BTreeSet::from_iter(named).into_iter().rev().collect()
}
