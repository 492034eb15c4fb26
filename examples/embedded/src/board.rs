//! The UART, clock and console of the MPS2 board. Replace this file for another one.

// It provides the critical section that the heap needs.
use cortex_m as _;
use semihosting::io::Write;
use stomp_proto::Timestamp;
use volatile_register::{RO, RW};

const CORE_HZ: u32 = 25_000_000;
const BAUD: u32 = 921_600;

/// No device interrupt is used, so the table ends after one entry in place of 240.
#[unsafe(link_section = ".vector_table.interrupts")]
#[unsafe(no_mangle)]
static __INTERRUPTS: [usize; 1] = [0];

/// The board's free-running counter. Unlike a count of interrupts, it loses no time when the core is held up.
#[repr(C)]
struct Counter {
    count: RO<u32>,
    prescale: RW<u32>,
}

pub struct Clock {
    counter: &'static Counter,
    millis: u64,
}

impl Clock {
    pub fn start() -> Self {
        // SAFETY: the board has the counter at this address, and nothing else uses it.
        unsafe {
            let counter = &*(0x4002_8018 as *const Counter);
            counter.prescale.write(CORE_HZ / 1000 - 1);
            Self { counter, millis: 0 }
        }
    }

    /// Call it at least once in 49 days, after which the counter wraps.
    pub fn now(&mut self) -> Timestamp {
        self.millis += u64::from(self.counter.count.read().wrapping_sub(self.millis as u32));
        Timestamp::from_millis(self.millis)
    }
}

/// The registers of a CMSDK UART.
#[repr(C)]
pub struct Uart {
    data: RW<u32>,
    state: RO<u32>,
    control: RW<u32>,
    interrupts: RO<u32>,
    divisor: RW<u32>,
}

impl Uart {
    const TRANSMIT: u32 = 1;
    const RECEIVE: u32 = 2;

    pub fn start() -> &'static Self {
        // SAFETY: the board has its first UART at this address, and nothing else uses it.
        unsafe {
            let uart = &*(0x4000_4000 as *const Self);
            uart.divisor.write(CORE_HZ / BAUD);
            uart.control.write(Self::TRANSMIT | Self::RECEIVE);
            // QEMU offers input only after a read.
            uart.data.read();
            uart
        }
    }

    /// Takes the bytes that are there, and returns how many.
    pub fn read(&self, buffer: &mut [u8]) -> usize {
        let room = buffer.iter_mut().take_while(|_| self.state.read() & Self::RECEIVE != 0);
        room.map(|byte| *byte = self.data.read() as u8).count()
    }

    /// Sends the bytes that there is room for, and returns how many.
    pub fn write(&self, bytes: &[u8]) -> usize {
        let bytes = bytes.iter().take_while(|_| self.state.read() & Self::TRANSMIT == 0);
        // SAFETY: any byte may be written while the transmit buffer is empty.
        bytes.map(|&byte| unsafe { self.data.write(byte.into()) }).count()
    }
}

/// Prints a line on the debugger's console. `core::fmt` would cost kilobytes of flash.
pub fn log(parts: &[&str]) {
    parts.iter().for_each(|part| print(part));
    print("\n");
}

fn print(text: &str) {
    _ = semihosting::io::stdout().map(|mut console| console.write(text.as_bytes()));
}

pub fn log_number(label: &str, number: usize) {
    let (mut digits, mut rest) = ([b'0'; 10], number);
    for digit in digits.iter_mut().rev() {
        (*digit, rest) = (b'0' + (rest % 10) as u8, rest / 10);
    }
    log(&[label, str::from_utf8(&digits).unwrap_or_default()]);
}

pub fn exit(is_success: bool) -> ! {
    semihosting::process::exit((!is_success).into())
}
