//! Whole-driver tests through public Vulkan calls.
