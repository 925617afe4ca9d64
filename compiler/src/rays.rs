//! Compiles shaders of one ray-tracing pipeline together, so that they can be inlined.

use ochre_ir::{Shader, Stage};
use ochre_rays::link::{self, Joining, Linked};
use serde::{Deserialize, Serialize};

use crate::job::Job;
use crate::{Binary, Error, Request};

#[derive(Hash)]
pub struct RayRequest<'a> {
    pub stages: Vec<Request<'a>>,
    /// Without it, each shader stays alone.
    pub joining: Option<Joining>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RayCode {
    /// For each stage.
    pub shaders: Vec<RayShader>,
    pub traversal: Traversal,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum RayShader {
    Called(Box<Binary>),
    /// With the number that its handles hold.
    Inlined(u32),
}

/// Where a pipeline's traversal code is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Traversal {
    Shared,
    Own(Box<Binary>),
    /// In its ray-generation shader.
    Inlined,
}

pub fn compile_rays(RayRequest { stages: requests, joining }: &RayRequest) -> Result<RayCode, Error> {
    let (jobs, shaders): (Vec<_>, Vec<_>) =
        requests.iter().map(|request| Job::translate(request, None)).collect::<Result<_, _>>()?;
    let optimises = jobs.iter().all(|job| job.options().optimise);
    let Some(linked) = joining.as_ref().filter(|_| optimises).and_then(|joining| link::link(&shaders, joining)) else {
        let compile = |(job, shader)| finish(job, shader).map(RayShader::Called);
        let shaders = jobs.into_iter().zip(shaders).map(compile).collect::<Result<_, _>>()?;
        return Ok(RayCode { shaders, traversal: Traversal::Shared });
    };

    let is_inlined = Vec::from_iter(requests.iter().map(|request| linked.contains(request.stage)));
    let finish_linked = |mut job: Job, shader| job.after(link::PASS, shader).and_then(|shader| finish(job, shader));
    let (traversal, mut whole) = match linked {
        Linked::Whole(shader) => (Traversal::Inlined, Some(shader)),
        Linked::Traversal(shader) => {
            let job = Job::new(requests[0].chip, requests[0].switches, &shader);
            (Traversal::Own(finish_linked(job, shader)?), None)
        }
    };
    let compile = |(index, (job, shader)): (usize, (Job, Shader))| {
        Ok(match whole.take_if(|_| shader.info.stage == Stage::RayGeneration) {
            Some(whole) => RayShader::Called(finish_linked(job, whole)?),
            None if is_inlined[index] => RayShader::Inlined(link::identity(index)),
            None => RayShader::Called(finish(job, shader)?),
        })
    };
    let shaders = jobs.into_iter().zip(shaders).enumerate().map(compile).collect::<Result<_, Error>>()?;
    Ok(RayCode { shaders, traversal })
}

fn finish(mut job: Job, shader: Shader) -> Result<Box<Binary>, Error> {
    let shader = job.optimise(shader)?;
    job.finish(shader).map(Box::new)
}
