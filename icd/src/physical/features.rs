//! The features that the driver reports, and those that a device enables.

use ash::vk;

use super::PhysicalDevice;
use crate::boundary::{In, Members, Out};
use crate::generated::features::Feature::{self, *};
use crate::generated::features::{CORE_FEATURES, FEATURE_COUNT, chained_features};
use crate::{Error, Result};

const SUPPORTED: Features = Features::of(&[
    // Types in shaders
    ShaderFloat16,
    ShaderFloat64,
    ShaderInt8,
    ShaderInt16,
    ShaderInt64,
    StorageBuffer8BitAccess,
    StorageBuffer16BitAccess,
    StoragePushConstant8,
    StoragePushConstant16,
    UniformAndStorageBuffer8BitAccess,
    UniformAndStorageBuffer16BitAccess,
    // Memory in shaders
    BufferDeviceAddress,
    BufferDeviceAddressCaptureReplay,
    ScalarBlockLayout,
    ShaderZeroInitializeWorkgroupMemory,
    UniformBufferStandardLayout,
    VariablePointers,
    VariablePointersStorageBuffer,
    VulkanMemoryModel,
    VulkanMemoryModelAvailabilityVisibilityChains,
    VulkanMemoryModelDeviceScope,
    WorkgroupMemoryExplicitLayout,
    WorkgroupMemoryExplicitLayout8BitAccess,
    WorkgroupMemoryExplicitLayout16BitAccess,
    WorkgroupMemoryExplicitLayoutScalarBlockLayout,
    // Atomics
    ShaderBufferFloat32AtomicAdd,
    ShaderBufferFloat32AtomicMinMax,
    ShaderBufferFloat32Atomics,
    ShaderBufferFloat64Atomics,
    ShaderBufferInt64Atomics,
    ShaderSharedFloat32AtomicAdd,
    ShaderSharedFloat32AtomicMinMax,
    ShaderSharedFloat32Atomics,
    ShaderSharedFloat64AtomicMinMax,
    ShaderSharedFloat64Atomics,
    ShaderSharedInt64Atomics,
    // Ray tracing
    AccelerationStructure,
    AccelerationStructureCaptureReplay,
    DescriptorBindingAccelerationStructureUpdateAfterBind,
    PipelineLibraryGroupHandles,
    RayQuery,
    RayTracingMaintenance1,
    RayTracingPipeline,
    RayTracingPipelineShaderGroupHandleCaptureReplay,
    RayTracingPipelineTraceRaysIndirect,
    RayTracingPipelineTraceRaysIndirect2,
    RayTracingPositionFetch,
    RayTraversalPrimitiveCulling,
    // Subgroups
    ComputeFullSubgroups,
    ShaderMaximalReconvergence,
    ShaderQuadControl,
    ShaderSubgroupExtendedTypes,
    ShaderSubgroupRotate,
    ShaderSubgroupRotateClustered,
    ShaderSubgroupUniformControlFlow,
    SubgroupBroadcastDynamicId,
    SubgroupSizeControl,
    // Other instructions
    ComputeDerivativeGroupLinear,
    ComputeDerivativeGroupQuads,
    CooperativeMatrix,
    CooperativeMatrixRobustBufferAccess,
    ShaderDeviceClock,
    ShaderExpectAssume,
    ShaderFloatControls2,
    ShaderIntegerDotProduct,
    ShaderMixedFloatDotProductFloat16AccFloat16,
    ShaderMixedFloatDotProductFloat16AccFloat32,
    ShaderRelaxedExtendedInstruction,
    ShaderSubgroupClock,
    // Descriptors
    DescriptorBindingInlineUniformBlockUpdateAfterBind,
    DescriptorBindingPartiallyBound,
    DescriptorBindingStorageBufferUpdateAfterBind,
    DescriptorBindingUniformBufferUpdateAfterBind,
    DescriptorBindingUpdateUnusedWhilePending,
    DescriptorBindingVariableDescriptorCount,
    DescriptorBuffer,
    DescriptorBufferImageLayoutIgnored,
    DescriptorBufferPushDescriptors,
    InlineUniformBlock,
    MutableDescriptorType,
    PushDescriptor,
    RuntimeDescriptorArray,
    ShaderStorageBufferArrayDynamicIndexing,
    ShaderStorageBufferArrayNonUniformIndexing,
    ShaderUniformBufferArrayDynamicIndexing,
    ShaderUniformBufferArrayNonUniformIndexing,
    // Images
    CustomBorderColorWithoutFormat,
    CustomBorderColors,
    DescriptorBindingSampledImageUpdateAfterBind,
    DescriptorBindingStorageImageUpdateAfterBind,
    DescriptorBindingStorageTexelBufferUpdateAfterBind,
    DescriptorBindingUniformTexelBufferUpdateAfterBind,
    DescriptorIndexing,
    FormatA4B4G4R4,
    FormatA4R4G4B4,
    HostImageCopy,
    ImageCubeArray,
    SamplerAnisotropy,
    SamplerFilterMinmax,
    SamplerMirrorClampToEdge,
    SamplerYcbcrConversion,
    ShaderImageFloat32Atomics,
    ShaderImageGatherExtended,
    ShaderImageInt64Atomics,
    ShaderResourceMinLod,
    ShaderSampledImageArrayDynamicIndexing,
    ShaderSampledImageArrayNonUniformIndexing,
    ShaderStorageImageArrayDynamicIndexing,
    ShaderStorageImageArrayNonUniformIndexing,
    ShaderStorageImageExtendedFormats,
    ShaderStorageImageReadWithoutFormat,
    ShaderStorageImageWriteWithoutFormat,
    ShaderStorageTexelBufferArrayDynamicIndexing,
    ShaderStorageTexelBufferArrayNonUniformIndexing,
    ShaderUniformTexelBufferArrayDynamicIndexing,
    ShaderUniformTexelBufferArrayNonUniformIndexing,
    TexelBufferAlignment,
    TextureCompressionBC,
    Ycbcr2plane444Formats,
    // Draws
    ConditionalRendering,
    DrawIndirectCount,
    DrawIndirectFirstInstance,
    FullDrawIndexUint32,
    IndexTypeUint8,
    MultiDraw,
    MultiDrawIndirect,
    PrimitiveTopologyListRestart,
    ShaderDrawParameters,
    VertexAttributeInstanceRateDivisor,
    VertexAttributeInstanceRateZeroDivisor,
    VertexPipelineStoresAndAtomics,
    // Execution graphs
    ShaderEnqueue,
    ShaderMeshEnqueue,
    // Mesh shaders
    MeshShader,
    MeshShaderQueries,
    MultiviewMeshShader,
    PrimitiveFragmentShadingRateMeshShader,
    TaskShader,
    // Rasterisation
    BresenhamLines,
    DepthBiasClamp,
    DepthClamp,
    DepthClampZeroOne,
    DepthClipControl,
    DepthClipEnable,
    FillModeNonSolid,
    LargePoints,
    MultiViewport,
    Multiview,
    ProvokingVertexLast,
    RectangularLines,
    ShaderClipDistance,
    ShaderCullDistance,
    ShaderOutputLayer,
    ShaderOutputViewportIndex,
    SmoothLines,
    StippledBresenhamLines,
    WideLines,
    // Fragments
    AlphaToOne,
    ColorWriteEnable,
    DepthBounds,
    DualSrcBlend,
    FragmentShaderBarycentric,
    FragmentStoresAndAtomics,
    IndependentBlend,
    InheritedQueries,
    LogicOp,
    OcclusionQueryPrecise,
    PipelineFragmentShadingRate,
    PrimitiveFragmentShadingRate,
    SampleRateShading,
    ShaderDemoteToHelperInvocation,
    ShaderInputAttachmentArrayDynamicIndexing,
    ShaderInputAttachmentArrayNonUniformIndexing,
    ShaderStorageImageMultisample,
    ShaderTerminateInvocation,
    StorageInputOutput16,
    VariableMultisampleRate,
    // Rendering and its state
    AttachmentFeedbackLoopDynamicState,
    AttachmentFeedbackLoopLayout,
    DynamicRendering,
    DynamicRenderingLocalRead,
    DynamicRenderingUnusedAttachments,
    ExtendedDynamicState,
    ExtendedDynamicState2,
    ExtendedDynamicState2LogicOp,
    ExtendedDynamicState3AlphaToCoverageEnable,
    ExtendedDynamicState3AlphaToOneEnable,
    ExtendedDynamicState3ColorBlendEnable,
    ExtendedDynamicState3ColorBlendEquation,
    ExtendedDynamicState3ColorWriteMask,
    ExtendedDynamicState3DepthClampEnable,
    ExtendedDynamicState3DepthClipEnable,
    ExtendedDynamicState3DepthClipNegativeOneToOne,
    ExtendedDynamicState3LineRasterizationMode,
    ExtendedDynamicState3LineStippleEnable,
    ExtendedDynamicState3LogicOpEnable,
    ExtendedDynamicState3PolygonMode,
    ExtendedDynamicState3ProvokingVertexMode,
    ExtendedDynamicState3RasterizationSamples,
    ExtendedDynamicState3SampleLocationsEnable,
    ExtendedDynamicState3SampleMask,
    GraphicsPipelineLibrary,
    ImagelessFramebuffer,
    SeparateDepthStencilLayouts,
    VertexInputDynamicState,
    // Robustness
    NullDescriptor,
    PipelineRobustness,
    RobustBufferAccess,
    RobustBufferAccess2,
    RobustImageAccess,
    RobustImageAccess2,
    // The interface
    DeviceFault,
    GlobalPriorityQuery,
    HostQueryReset,
    Maintenance4,
    Maintenance5,
    Maintenance6,
    PipelineBinaries,
    PipelineCreationCacheControl,
    PipelineExecutableInfo,
    PipelineProtectedAccess,
    PipelineStatisticsQuery,
    PrivateData,
    SwapchainMaintenance1,
    Synchronization2,
    TimelineSemaphore,
]);

pub struct Features([bool; FEATURE_COUNT]);

impl Features {
    const fn of(mut list: &[Feature]) -> Self {
        let mut features = [false; FEATURE_COUNT];
        while let [first, rest @ ..] = list {
            features[*first as usize] = true;
            list = rest;
        }
        Self(features)
    }

    pub fn has(&self, feature: Feature) -> bool {
        self.0[feature as usize]
    }

    /// The features that `info` enables, if all of them are supported.
    pub fn requested(info: In<vk::DeviceCreateInfo>) -> Result<Self> {
        let mut wanted = Self::of(&[]);
        let mut ask = |feature: Feature, value: vk::Bool32| wanted.0[feature as usize] |= value != vk::FALSE;
        let in_chain = info.next::<vk::PhysicalDeviceFeatures2>().map(|chained| chained.features);
        for core in info.enabled_features().map(|core| *core).into_iter().chain(in_chain) {
            // SAFETY: the structure is its members, which are all `VkBool32`.
            let values = unsafe { std::mem::transmute::<vk::PhysicalDeviceFeatures, CoreValues>(core) };
            CORE_FEATURES.iter().zip(values).for_each(|(&feature, value)| ask(feature, value));
        }
        // SAFETY: it has a chain.
        for mut members in unsafe { info.chain() } {
            // SAFETY: the list has an entry for each member, and they are all `VkBool32`.
            chained_features(members.tag()).iter().for_each(|&feature| ask(feature, unsafe { members.take() }));
        }
        let is_met = wanted.0.iter().zip(SUPPORTED.0).all(|(&is_wanted, is_supported)| is_supported || !is_wanted);
        is_met.then_some(wanted).ok_or(Error::FEATURE_NOT_PRESENT)
    }
}

type CoreValues = [vk::Bool32; CORE_FEATURES.len()];

/// `vkGetPhysicalDeviceFeatures`
pub fn core(_: &PhysicalDevice, out: &mut vk::PhysicalDeviceFeatures) {
    let values: CoreValues = std::array::from_fn(|i| SUPPORTED.has(CORE_FEATURES[i]).into());
    // SAFETY: the structure is its members, which are all `VkBool32`.
    *out = unsafe { std::mem::transmute::<CoreValues, vk::PhysicalDeviceFeatures>(values) };
}

/// `vkGetPhysicalDeviceFeatures2`
pub fn all(physical: &PhysicalDevice, mut out: Out<vk::PhysicalDeviceFeatures2>) {
    core(physical, &mut out.features);
    out.chain().for_each(|mut members: Members| {
        for &feature in chained_features(members.tag()) {
            // SAFETY: the list has an entry for each member, and they are all `VkBool32`.
            unsafe { members.put(vk::Bool32::from(SUPPORTED.has(feature))) };
        }
    });
}
