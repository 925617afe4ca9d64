//! This process's use of memory, as Linux counts it.

use anyhow::{Context, Result};

fn status_kb(field: &str) -> Result<u64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let value = status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next()?.parse().ok());
    value.with_context(|| format!("/proc/self/status has no {field}"))
}

/// The most that has been resident at once.
pub fn peak_kb() -> Result<u64> {
    status_kb("VmHWM:")
}

/// How far `work` raises the resident memory at its peak, leaving out the driver's code that it pages in.
pub fn peak_growth_kb<T>(work: impl FnOnce() -> Result<T>) -> Result<u64> {
    // Otherwise `work` could reuse freed memory unseen, and a huge page would count for a byte.
    unsafe {
        libc::prctl(libc::PR_SET_THP_DISABLE, 1, 0, 0, 0);
        libc::malloc_trim(0);
    }
    std::fs::write("/proc/self/clear_refs", "5").context("cannot reset the peak of resident memory")?;
    let peak_data = || anyhow::Ok(peak_kb()? - status_kb("RssFile:")?);
    let before = peak_data()?;
    let _result = work()?;
    Ok(peak_data()?.saturating_sub(before))
}
