//! Mutable bindings that allow both kinds of sampler, which Vulkan lets a driver refuse.

use anyhow::Result;
use ash::vk::{self, DescriptorType as Type};

use crate::objects::set_layout;
use crate::suite::descriptors::{allocate, border_alpha, bordered, pool, run};
use crate::support::Uses;

#[test]
fn a_sampler_survives_copies_into_and_out_of_a_mutable_binding() -> Result<()> {
    let gpu = Uses("VK_EXT_mutable_descriptor_type mutableDescriptorType inlineUniformBlock").gpu()?;
    let types = [Type::SAMPLER, Type::COMBINED_IMAGE_SAMPLER];
    let lists = [vk::MutableDescriptorTypeListEXT::default().descriptor_types(&types)];
    let mut lists = vk::MutableDescriptorTypeCreateInfoEXT::default().mutable_descriptor_type_lists(&lists);
    let binding = vk::DescriptorSetLayoutBinding::default().descriptor_type(Type::MUTABLE_EXT).descriptor_count(1);
    let bindings = [binding.stage_flags(vk::ShaderStageFlags::COMPUTE)];
    let info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings).push_next(&mut lists);
    let mutable = set_layout(&gpu, info)?;
    let [image, plain] = [Type::SAMPLED_IMAGE, Type::SAMPLER].map(|ty| gpu.set_layout(&[(ty, 1)], Default::default()));
    let layouts = [image?, mutable, plain?, mutable];
    let (sets, both) = (allocate(&gpu, pool(&gpu, 4)?, &layouts)?, [bordered(&gpu)?]);
    let write =
        |set: usize, ty| vk::WriteDescriptorSet::default().dst_set(sets[set]).descriptor_type(ty).image_info(&both);
    let copy =
        |set: usize| vk::CopyDescriptorSet::default().src_set(sets[set - 1]).dst_set(sets[set]).descriptor_count(1);
    unsafe {
        gpu.device.update_descriptor_sets(&[write(0, Type::SAMPLED_IMAGE), write(1, Type::SAMPLER)], &[copy(2)]);
        gpu.device.update_descriptor_sets(&[], &[copy(3)]);
    }
    for set in 1..4 {
        let alphas = run(&gpu, &border_alpha()?, &[layouts[0], layouts[set]], &[sets[0], sets[set]], &[])?;
        assert_eq!(alphas, [1; 64], "set {set}");
    }
    Ok(())
}
