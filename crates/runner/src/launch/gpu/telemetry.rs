//! Samples the GPU's clocks, temperature, power, memory and throttling through NVIDIA's NVML
//! library. These help to explain a result, but a run does not depend on them, so every value is
//! optional.

use bench_core::model::GpuReadings;
use nvml_wrapper::bitmasks::device::ThrottleReasons;
use nvml_wrapper::enum_wrappers::device::{Clock, TemperatureSensor};
use nvml_wrapper::{Device, Nvml};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

const SAMPLE_INTERVAL: Duration = Duration::from_millis(400);
const THROTTLE_NAMES: [(ThrottleReasons, &str); 4] = [
    (ThrottleReasons::SW_POWER_CAP, "power cap"),
    (
        ThrottleReasons::SW_THERMAL_SLOWDOWN.union(ThrottleReasons::HW_THERMAL_SLOWDOWN),
        "thermal",
    ),
    (ThrottleReasons::HW_SLOWDOWN, "hardware slowdown"),
    (ThrottleReasons::HW_POWER_BRAKE_SLOWDOWN, "power brake"),
];

/// Access, through NVML, to the sensors of the NVIDIA cards that the measured program can see.
#[derive(Clone)]
pub struct GpuTelemetry {
    nvml: Arc<Nvml>,
    /// The cards and slices that the program can see.
    visible: Vec<VisibleDevice>,
}

/// A GPU that a program may use, with its UUID.
#[derive(Debug, Clone, PartialEq)]
enum VisibleDevice {
    /// The card with this index in NVML.
    Card(u32, String),
    /// A MIG slice. It has few sensors, and those of its card would show other people's work.
    Slice(String),
}

/// A background thread that samples the GPU's sensors during a launch. An NVML call can take
/// milliseconds, which on the main thread would delay the timestamps of output lines.
pub struct GpuSampler {
    stop: mpsc::Sender<()>,
    thread: std::thread::JoinHandle<Vec<CardSensorValues>>,
}

/// The sensor values collected from one GPU during one launch.
#[derive(Default)]
struct CardSensorValues {
    clock: SensorMean,
    memory_clock: SensorMean,
    temperature: SensorMean,
    power: SensorMean,
    utilisation: SensorMean,
    /// The memory in use at each sample, in bytes.
    memory_used: Vec<u64>,
    /// Every NVML throttle reason that was seen, as a bit mask.
    throttle_bits: u64,
    /// The mean power, computed from the card's energy counter. NVML's direct power value lags by a
    /// second, so it is used only for cards without that counter.
    energy_counter_mean_watts: Option<f64>,
}

/// The running mean of one sensor's values. Failed reads are left out.
#[derive(Default)]
struct SensorMean {
    sum: f64,
    count: u32,
}

impl SensorMean {
    fn push<E>(&mut self, value: Result<u32, E>) {
        if let Ok(value) = value {
            self.sum += f64::from(value);
            self.count += 1;
        }
    }

    fn get(&self) -> Option<f64> {
        (self.count > 0).then(|| self.sum / f64::from(self.count))
    }
}

/// Returns those of `cards` that `list`, a value of `CUDA_VISIBLE_DEVICES`, selects. As in CUDA, the
/// list ends at the first entry that names no device.
fn selected(cards: &[VisibleDevice], list: &str) -> Vec<VisibleDevice> {
    let device = |entry: &str| match entry.parse::<usize>() {
        Ok(index) => cards.get(index).cloned(),
        Err(_) if entry.starts_with("MIG-") => Some(VisibleDevice::Slice(entry.to_owned())),
        Err(_) => (cards
            .iter()
            .find(|it| entry.starts_with("GPU-") && it.uuid().starts_with(entry)))
        .cloned(),
    };
    list.split(',').map(str::trim).map_while(device).collect()
}

impl VisibleDevice {
    fn uuid(&self) -> &str {
        let (VisibleDevice::Card(_, uuid) | VisibleDevice::Slice(uuid)) = self;
        uuid
    }
}

impl GpuTelemetry {
    /// Opens all of the machine's cards. Returns `None` if NVML is not available.
    pub fn open() -> Option<GpuTelemetry> {
        let nvml = Nvml::init()
            .inspect_err(|error| tracing::debug!("no NVML: {error}"))
            .ok()?;
        let card = |index| {
            let uuid = nvml.device_by_index(index).and_then(|card| card.uuid());
            VisibleDevice::Card(index, uuid.unwrap_or_default())
        };
        Some(GpuTelemetry {
            visible: (0..nvml.device_count().unwrap_or(0)).map(card).collect(),
            nvml: Arc::new(nvml),
        })
    }

    /// Keeps the devices in `list`, a value of `CUDA_VISIBLE_DEVICES`, which NVML itself ignores. A
    /// number there is taken for NVML's, although CUDA may number the cards otherwise.
    pub fn restrict_to_list(&mut self, list: &str) {
        self.visible = selected(&self.visible, list);
    }

    /// Keeps the devices for which CUDA gave these UUIDs. One that is no card's is a MIG slice's.
    pub fn restrict_to_uuids(&mut self, uuids: &[String]) {
        let device = |uuid: &String| {
            let card = self.visible.iter().find(|it| it.uuid().ends_with(uuid));
            card.cloned()
                .unwrap_or(VisibleDevice::Slice(format!("MIG-{uuid}")))
        };
        self.visible = uuids.iter().map(device).collect();
    }

    pub fn uuids(&self) -> Vec<&str> {
        self.visible.iter().map(VisibleDevice::uuid).collect()
    }

    fn devices(&self) -> Vec<Device<'_>> {
        let device = |it: &VisibleDevice| match it {
            VisibleDevice::Card(index, _) => self.nvml.device_by_index(*index).ok(),
            VisibleDevice::Slice(uuid) => self.nvml.device_by_uuid(uuid.as_str()).ok(),
        };
        self.visible.iter().filter_map(device).collect()
    }

    pub fn models(&self) -> Vec<String> {
        self.devices()
            .iter()
            .filter_map(|device| device.name().ok())
            .collect()
    }

    /// Returns the first card's compute capability, such as 90.
    pub fn capability(&self) -> Option<u32> {
        let found = self.devices().first()?.cuda_compute_capability().ok()?;
        u32::try_from(10 * found.major + found.minor).ok()
    }

    pub fn driver_version(&self) -> Option<String> {
        self.nvml.sys_driver_version().ok()
    }

    /// Returns the CPUs that NVML reports as closest to the first visible card.
    pub fn cpus_near_gpu(&self) -> Vec<usize> {
        #[cfg(target_os = "linux")]
        let masks = self
            .devices()
            .first()
            .and_then(|device| device.cpu_affinity(16).ok())
            .unwrap_or_default();
        #[cfg(not(target_os = "linux"))]
        let masks: Vec<u64> = Vec::new();
        (0..masks.len() * 64)
            .filter(|cpu| masks[cpu / 64] >> (cpu % 64) & 1 == 1)
            .collect()
    }

    /// Returns, for each card, whether a process is computing on it. Call this between launches,
    /// when any such process is someone else's.
    pub fn cards_in_use(&self) -> Vec<bool> {
        self.devices()
            .iter()
            .map(|device| {
                device
                    .running_compute_processes_count()
                    .is_ok_and(|count| count > 0)
            })
            .collect()
    }

    pub fn start_sampling(&self) -> GpuSampler {
        let (stop, stopped) = mpsc::channel();
        let telemetry = self.clone();
        GpuSampler {
            stop,
            thread: std::thread::spawn(move || telemetry.sample_until(&stopped)),
        }
    }

    fn sample_until(&self, stopped: &mpsc::Receiver<()>) -> Vec<CardSensorValues> {
        let devices = self.devices();
        let energy = |device: &Device| {
            device
                .total_energy_consumption()
                .ok()
                .map(|millijoules| (millijoules, Instant::now()))
        };
        let at_start: Vec<_> = devices.iter().map(energy).collect();
        let mut cards: Vec<CardSensorValues> = devices
            .iter()
            .map(|_| CardSensorValues::default())
            .collect();
        let mut wait = SAMPLE_INTERVAL / 4;
        while stopped.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
            wait = SAMPLE_INTERVAL;
            for (device, card) in devices.iter().zip(&mut cards) {
                card.clock.push(device.clock_info(Clock::SM));
                card.memory_clock.push(device.clock_info(Clock::Memory));
                card.temperature
                    .push(device.temperature(TemperatureSensor::Gpu));
                card.power.push(device.power_usage());
                card.utilisation
                    .push(device.utilization_rates().map(|rates| rates.gpu));
                card.memory_used
                    .extend(device.memory_info().map(|memory| memory.used));
                card.throttle_bits |= device
                    .current_throttle_reasons()
                    .map_or(0, |reasons| reasons.bits());
            }
        }
        for ((device, card), at_start) in devices.iter().zip(&mut cards).zip(at_start) {
            let used = at_start
                .zip(energy(device))
                .map(|((from, start), (to, end))| (to.saturating_sub(from), end - start));
            if used.is_some() {
                card.power = SensorMean::default();
            }
            // The energy counter updates only ten times a second, so a short span is unreliable.
            let long_enough =
                used.filter(|(millijoules, time)| *millijoules > 0 && *time >= SAMPLE_INTERVAL);
            card.energy_counter_mean_watts = long_enough
                .map(|(millijoules, time)| millijoules as f64 / 1000.0 / time.as_secs_f64());
        }
        cards
    }
}

impl GpuSampler {
    /// Ends the sampling without waiting for it.
    pub fn stop(&self) {
        let _ = self.stop.send(());
    }

    /// Ends the sampling, and combines the values of the cards that did the work: those with at
    /// least half the busiest card's utilisation. `cards_in_use` says which cards another process
    /// was using.
    pub fn finish(self, cards_in_use: &[bool]) -> Option<GpuReadings> {
        self.stop();
        let cards = self.thread.join().ok()?;
        let utilisation = |card: &CardSensorValues| card.utilisation.get().unwrap_or(0.0);
        let busiest = cards.iter().map(utilisation).fold(0.0, f64::max);
        let working: Vec<usize> = (0..cards.len())
            .filter(|index| utilisation(&cards[*index]) >= busiest / 2.0)
            .collect();
        let values_of = |sensor: fn(&CardSensorValues) -> Option<f64>| {
            working
                .iter()
                .filter_map(|index| sensor(&cards[*index]))
                .collect::<Vec<_>>()
                .into_iter()
        };
        let throttle_bits = working
            .iter()
            .fold(0, |all, index| all | cards[*index].throttle_bits);
        let readings = GpuReadings {
            clock_mhz: values_of(|card| card.clock.get())
                .reduce(f64::min)
                .map(f64::round),
            memory_clock_mhz: values_of(|card| card.memory_clock.get())
                .reduce(f64::min)
                .map(f64::round),
            temperature_c: values_of(|card| card.temperature.get())
                .reduce(f64::max)
                .map(f64::round),
            power_w: values_of(|card| {
                card.energy_counter_mean_watts
                    .or(card.power.get().map(|milliwatts| milliwatts / 1000.0))
            })
            .reduce(|sum, watts| sum + watts)
            .map(|watts| (watts * 10.0).round() / 10.0),
            peak_memory_mb: values_of(|card| {
                let peak = *card.memory_used.iter().max()?;
                (card.memory_used.len() > 1).then_some(peak as f64)
            })
            .reduce(|sum, bytes| sum + bytes)
            .map(|bytes| (bytes / 1e6).round()),
            throttle_reasons: THROTTLE_NAMES
                .iter()
                .filter(|(bits, _)| bits.bits() & throttle_bits != 0)
                .map(|(_, name)| name.to_string())
                .collect(),
            used_by_another_process: working
                .iter()
                .any(|index| cards_in_use.get(*index) == Some(&true)),
        };
        (!working.is_empty()).then_some(readings)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cuda_visible_devices_selects_the_cards() {
        let cards = ["GPU-aa1", "GPU-bb2", "GPU-cc3"].map(|it| VisibleDevice::Card(0, it.into()));
        let visible =
            |list| Vec::from_iter(selected(&cards, list).iter().map(VisibleDevice::uuid)).join(" ");
        assert_eq!(
            ["2, 0", "GPU-bb,-1,2", "MIG-x", ""].map(visible),
            ["GPU-cc3 GPU-aa1", "GPU-bb2", "MIG-x", ""]
        );
    }
}
