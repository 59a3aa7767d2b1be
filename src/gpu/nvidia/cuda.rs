//! Computing through libcuda, which comes with the driver. The driver compiles the kernel, so no toolkit is needed.

use crate::gpu::vendor::Compute;
use libloading::Library;
use std::{
    ffi::{CStr, c_char, c_int, c_uint, c_void},
    ptr::{null, null_mut},
};

const OUT_OF_MEMORY: c_int = 2;
const BLOCKS: u32 = 1024;
const THREADS_PER_BLOCK: u32 = 256;
const RESULTS: usize = (BLOCKS * THREADS_PER_BLOCK) as usize;
const ROUNDS: u32 = 100_000;
/// As in the kernel.
const MULTIPLIER: u32 = 1_664_525;
const INCREMENT: u32 = 1_013_904_223;
const KERNEL: &str = concat!(include_str!("test_kernel.ptx"), "\0");

type Handle = *mut c_void;

struct Cuda {
    library: Library,
    has_context: bool,
    /// The compiled kernel, and the address of its results on the card.
    kernel: Option<(Handle, u64)>,
}

/// Calls a function of libcuda, and gives its name and status. Each argument is followed by its type in C.
macro_rules! call {
    ($cuda:expr, $name:ident($($argument:expr => $type:ty),*)) => {{
        let name = stringify!($name);
        // SAFETY: each use gives the signature that cuda.h has, and pointers to values that outlive the call.
        unsafe {
            let function = $cuda.library.get::<unsafe extern "C" fn($($type),*) -> c_int>(name.as_bytes());
            let function = function.map_err(|error| error.to_string())?;
            (name, function($($argument),*))
        }
    }};
}

pub fn open() -> Result<Box<dyn Compute>, String> {
    // SAFETY: the library is the driver's, and loading it has no preconditions.
    let library = unsafe { Library::new("libcuda.so.1") };
    let cuda = Cuda {
        library: library.map_err(|error| error.to_string())?,
        has_context: false,
        kernel: None,
    };
    cuda.check(call!(cuda, cuInit(0 => c_uint)))?;
    Ok(Box::new(cuda))
}

impl Cuda {
    fn check(&self, (name, status): (&str, c_int)) -> Result<(), String> {
        if status == 0 {
            return Ok(());
        }
        let mut text = null();
        call!(self, cuGetErrorName(status => c_int, &raw mut text => *mut *const c_char));
        // SAFETY: a pointer that is not null is to a constant string of the library.
        let error = (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy());
        Err(format!(
            "{name} failed with {status} ({})",
            error.unwrap_or("unknown".into())
        ))
    }

    fn version(&self) -> Result<c_int, String> {
        let mut version = 0;
        self.check(call!(self, cuDriverGetVersion(&raw mut version => *mut c_int)))?;
        Ok(version)
    }

    fn enter_context(&mut self) -> Result<(), String> {
        if std::mem::replace(&mut self.has_context, true) {
            return Ok(());
        }
        let mut device = 0;
        let mut context = null_mut();
        self.check(call!(self, cuDeviceGet(&raw mut device => *mut c_int, 0 => c_int)))?;
        self.check(
            call!(self, cuDevicePrimaryCtxRetain(&raw mut context => *mut Handle, device => c_int)),
        )?;
        self.check(call!(self, cuCtxSetCurrent(context => Handle)))
    }

    /// `None` if the card has too little memory.
    fn allocate_bytes(&mut self, bytes: usize) -> Result<Option<u64>, String> {
        self.enter_context()?;
        let mut address = 0;
        match call!(self, cuMemAlloc_v2(&raw mut address => *mut u64, bytes => usize)) {
            (_, OUT_OF_MEMORY) => Ok(None),
            answer => self.check(answer).map(|()| Some(address)),
        }
    }

    fn kernel(&mut self) -> Result<(Handle, u64), String> {
        if let Some(kernel) = self.kernel {
            return Ok(kernel);
        }
        let results = self
            .allocate_bytes(RESULTS * size_of::<u32>())?
            .ok_or("the card has no memory left")?;
        let mut module = null_mut();
        let mut function = null_mut();
        self.check(
            call!(self, cuModuleLoadData(&raw mut module => *mut Handle, KERNEL.as_ptr() => *const u8)),
        )?;
        self.check(call!(self, cuModuleGetFunction(
            &raw mut function => *mut Handle,
            module => Handle,
            c"iterate".as_ptr() => *const c_char
        )))?;
        Ok(*self.kernel.insert((function, results)))
    }
}

impl Compute for Cuda {
    fn describe(&self) -> String {
        let version = self.version().unwrap_or(0);
        format!("CUDA driver {}.{}", version / 1000, version % 1000 / 10)
    }

    fn visible_cards(&self) -> Result<u32, String> {
        let mut count = 0;
        self.check(call!(self, cuDeviceGetCount(&raw mut count => *mut c_int)))?;
        Ok(count.unsigned_abs())
    }

    fn allocate(&mut self, mib: u64) -> Result<bool, String> {
        Ok(self.allocate_bytes((mib << 20) as usize)?.is_some())
    }

    fn compute(&mut self) -> Result<(), String> {
        let (function, mut address) = self.kernel()?;
        let mut rounds = ROUNDS;
        let mut parameters: [Handle; 2] = [(&raw mut address).cast(), (&raw mut rounds).cast()];
        self.check(call!(self, cuLaunchKernel(
            function => Handle,
            BLOCKS => c_uint, 1 => c_uint, 1 => c_uint,
            THREADS_PER_BLOCK => c_uint, 1 => c_uint, 1 => c_uint,
            0 => c_uint,
            null_mut() => Handle,
            parameters.as_mut_ptr() => *mut Handle,
            null_mut() => *mut Handle
        )))?;
        self.check(call!(self, cuCtxSynchronize()))?;
        let mut results = vec![0_u32; RESULTS];
        self.check(call!(self, cuMemcpyDtoH_v2(
            results.as_mut_ptr() => *mut u32,
            address => u64,
            size_of_val(&results[..]) => usize
        )))?;
        let wrong = results.into_iter().zip(expected_results());
        match wrong
            .filter(|(result, expected)| result != expected)
            .count()
        {
            0 => Ok(()),
            wrong => Err(format!("{wrong} of {RESULTS} results were wrong")),
        }
    }
}

/// Each round is linear, so the results of neighbouring threads are a fixed step apart.
fn expected_results() -> impl Iterator<Item = u32> {
    let round = |value: u32, _| value.wrapping_mul(MULTIPLIER).wrapping_add(INCREMENT);
    let first = (0..ROUNDS).fold(0, round);
    let step = MULTIPLIER.wrapping_pow(ROUNDS);
    (0..).map(move |thread: u32| first.wrapping_add(thread.wrapping_mul(step)))
}
