//! Which capabilities a module may declare.

use spirv::Capability::{self, *};

use crate::error::{Result, bail};

#[rustfmt::skip]
const TRANSLATED: &[Capability] = &[
    Matrix, Shader, Int8, Int16, Int64, Float16, Float64, DeviceGroup, UniformDecoration, ExpectAssumeKHR,
    ReplicatedCompositesEXT, ShaderClockKHR, FMAKHR, BitInstructions,
    // Execution graphs.
    ShaderEnqueueAMDX,
    // Memory.
    StorageBuffer8BitAccess, UniformAndStorageBuffer8BitAccess, StoragePushConstant8, StorageBuffer16BitAccess,
    UniformAndStorageBuffer16BitAccess, StoragePushConstant16, WorkgroupMemoryExplicitLayoutKHR,
    WorkgroupMemoryExplicitLayout8BitAccessKHR, WorkgroupMemoryExplicitLayout16BitAccessKHR,
    VariablePointersStorageBuffer, VariablePointers, PhysicalStorageBufferAddresses, VulkanMemoryModel,
    VulkanMemoryModelDeviceScope,
    // Atomics.
    Int64Atomics, AtomicFloat32AddEXT, AtomicFloat64AddEXT, AtomicFloat32MinMaxEXT, AtomicFloat64MinMaxEXT,
    // Descriptor arrays.
    UniformBufferArrayDynamicIndexing, StorageBufferArrayDynamicIndexing, ShaderNonUniform, RuntimeDescriptorArray,
    UniformBufferArrayNonUniformIndexing, StorageBufferArrayNonUniformIndexing,
    // Float controls.
    DenormPreserve, DenormFlushToZero, SignedZeroInfNanPreserve, RoundingModeRTE, RoundingModeRTZ, FloatControls2,
    // Ray tracing.
    RayTracingKHR, RayQueryKHR, RayTraversalPrimitiveCullingKHR, RayCullMaskKHR, RayTracingPositionFetchKHR,
    RayQueryPositionFetchKHR,
    // Integer dot products.
    DotProduct, DotProductInputAll, DotProductInput4x8Bit, DotProductInput4x8BitPacked,
];

#[rustfmt::skip]
const SUBGROUP: &[Capability] = &[
    GroupNonUniform, GroupNonUniformVote, GroupNonUniformArithmetic, GroupNonUniformBallot, GroupNonUniformShuffle,
    GroupNonUniformShuffleRelative, GroupNonUniformClustered, GroupNonUniformQuad, GroupNonUniformRotateKHR,
    QuadControlKHR, CooperativeMatrixKHR, SubgroupBallotKHR, SubgroupVoteKHR,
];

#[rustfmt::skip]
const IMAGES: &[Capability] = &[
    InputAttachment, Sampled1D, Image1D, SampledBuffer, ImageBuffer, SampledCubeArray, ImageCubeArray, ImageMSArray,
    ImageQuery, ImageGatherExtended, MinLod, StorageImageMultisample, StorageImageExtendedFormats, Int64ImageEXT,
    StorageImageReadWithoutFormat, StorageImageWriteWithoutFormat, SampledImageArrayDynamicIndexing,
    StorageImageArrayDynamicIndexing, InputAttachmentArrayDynamicIndexing, UniformTexelBufferArrayDynamicIndexing,
    StorageTexelBufferArrayDynamicIndexing, SampledImageArrayNonUniformIndexing, StorageImageArrayNonUniformIndexing,
    InputAttachmentArrayNonUniformIndexing, UniformTexelBufferArrayNonUniformIndexing,
    StorageTexelBufferArrayNonUniformIndexing, ComputeDerivativeGroupQuadsKHR, ComputeDerivativeGroupLinearKHR,
];

#[rustfmt::skip]
const GRAPHICS: &[Capability] = &[
    ClipDistance, CullDistance, DrawParameters, MultiView, MultiViewport, ShaderLayer, ShaderViewportIndex,
    ShaderViewportIndexLayerEXT, SampleRateShading, DerivativeControl, InterpolationFunction, DemoteToHelperInvocation,
    StorageInputOutput16, StencilExportEXT, MeshShadingEXT, MeshShadingNV, FragmentShadingRateKHR,
    FragmentBarycentricKHR, SampleMaskPostDepthCoverage,
    // These may serve another entry point, or come with a member of a built-in block that is never used. Whatever
    // they bring is refused where it is used.
    Geometry, GeometryPointSize, Tessellation, TessellationPointSize, PerViewAttributesNV, ShaderViewportMaskNV,
];

/// All that a module of OpenCL-style kernels may declare, beside [`SUBGROUP`].
#[rustfmt::skip]
const KERNEL: &[Capability] = &[
    Kernel, Addresses, Linkage, GenericPointer, Vector16, Int8, Int16, Int64, Float16, Float16Buffer, Float64, Groups,
    Int64Atomics, AtomicFloat32AddEXT, AtomicFloat64AddEXT, AtomicFloat32MinMaxEXT, AtomicFloat64MinMaxEXT,
    ImageBasic, ImageReadWrite, ImageMipmap, LiteralSampler, Sampled1D, Image1D, SampledBuffer, ImageBuffer,
    SubgroupDispatch, ExpectAssumeKHR, BitInstructions, ShaderClockKHR, UniformDecoration, DenormPreserve,
    SignedZeroInfNanPreserve, RoundingModeRTE, DotProduct, DotProductInput4x8Bit, DotProductInput4x8BitPacked,
];

/// `DotProductFloat16AccFloat32VALVE` and `DotProductFloat16AccFloat16VALVE`, which the `spirv` crate lacks.
pub const MIXED_DOTS: [u32; 2] = [6912, 6913];

pub fn check(capability: Capability, is_kernel: bool) -> Result<()> {
    let lists: &[_] = if is_kernel { &[KERNEL, SUBGROUP] } else { &[TRANSLATED, SUBGROUP, IMAGES, GRAPHICS] };
    if is_kernel && capability == CooperativeMatrixKHR || !lists.iter().any(|list| list.contains(&capability)) {
        bail!(Unsupported, "the {capability:?} capability");
    }
    Ok(())
}

pub fn exposes_subgroups(capability: Capability) -> bool {
    SUBGROUP.contains(&capability) || capability == Groups
}
