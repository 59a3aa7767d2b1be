//! Gathers the parts of a heterogeneous job while its options are being applied.

use crate::model::{JobPart, Request, ResourceRequest};

pub const SEPARATOR: &str = "hetjob";
pub const MAX_PARTS: usize = 128;

/// What is kept of the parts before the one that options are being applied to.
#[derive(Default)]
pub(super) struct EarlierParts {
    parts: Vec<JobPart>,
    /// The script's files are the first part's.
    files: [Option<String>; 3],
}

pub(super) fn too_many() -> String {
    format!(
        "a job has at most {MAX_PARTS} parts; use --nodes or --ntasks to combine parts that are alike"
    )
}

impl EarlierParts {
    pub fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    /// Takes the request's resources as a part, and leaves it ready for the next.
    pub fn add(&mut self, request: &mut Request) -> Result<(), String> {
        if self.parts.is_empty() {
            self.files = [&request.input, &request.output, &request.error].map(Clone::clone);
        } else if self.parts.len() >= MAX_PARTS {
            return Err(too_many());
        }
        let next = ResourceRequest {
            span_nodes: request.resources.span_nodes,
            time_limit: request.resources.time_limit,
            ..ResourceRequest::default()
        };
        let mut resources = std::mem::replace(&mut *request.resources, next);
        if resources.gpu_slice().is_some() {
            return Err("a part of a heterogeneous job takes whole GPUs; add --gpus".into());
        }
        resources.parts.clear();
        let name = request.name.clone();
        self.parts.push(JobPart { name, resources });
        Ok(())
    }

    /// Makes the request that of the whole job. There must be a part.
    pub fn put_into(self, request: &mut Request) {
        let EarlierParts { parts, files } = self;
        [request.input, request.output, request.error] = files;
        request.name = parts[0].name.clone();
        *request.resources = ResourceRequest {
            partitions: parts[0].resources.partitions.clone(),
            time_limit: parts
                .iter()
                .filter_map(|part| part.resources.time_limit)
                .max(),
            parts,
            ..ResourceRequest::default()
        };
    }
}

/// For a request that has parts.
pub(super) fn check_whole(request: &Request, is_sweep: bool) -> Result<(), &'static str> {
    let resources = &request.resources;
    let of_whole_job = ResourceRequest {
        partitions: resources.partitions.clone(),
        time_limit: resources.time_limit,
        span_nodes: resources.span_nodes,
        parts: resources.parts.clone(),
        ..ResourceRequest::default()
    };
    if **resources != of_whole_job {
        Err(
            "the resources of a heterogeneous job are those of its parts, and cannot be changed here; edit the \
             script, and submit it again",
        )
    } else if request.array.is_some() || is_sweep {
        Err("a heterogeneous job cannot be an array; submit it several times")
    } else {
        Ok(())
    }
}
