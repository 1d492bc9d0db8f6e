//! The built-in networks, written with the public builder. Where torchvision has the same network, the layers have its
//! names, so that its weights load.

mod googlenet;
mod plain;
mod resnet;
mod squeezenet;

use std::path::Path;

use sextant_graph::preprocessing::{Centring, Interpolation, Mean, Preprocessing, Resize};

use crate::{Builder, Model, Node, Result};

const IMAGENET_INPUT: [usize; 4] = [1, 3, 224, 224];
const IMAGENET_CLASSES: usize = 1000;

pub(crate) struct Network {
    pub(crate) name: &'static str,
    /// Where on the Hugging Face Hub its trained weights are.
    pub(crate) repository: Option<&'static str>,
    input: [usize; 4],
    /// From the image to the logits.
    layers: fn(&mut Builder, Node) -> Node,
    /// That of its best-known weights.
    preprocessing: fn() -> Option<Preprocessing>,
}

pub(crate) static ALL: [Network; 8] = [
    Network { input: [1, 1, 28, 28], preprocessing: || None, ..Network::imagenet("lenet", plain::lenet) },
    Network::imagenet("alexnet", plain::alexnet),
    Network { preprocessing: || None, ..Network::imagenet("nin", plain::nin) },
    Network::imagenet("squeezenet1_0", squeezenet::version_1_0),
    Network::imagenet("squeezenet1_1", squeezenet::version_1_1),
    Network::imagenet("googlenet", googlenet::googlenet),
    Network::imagenet("resnet18", resnet::resnet18).trained_by_timm("timm/resnet18.a1_in1k"),
    Network::imagenet("resnet50", resnet::resnet50).trained_by_timm("timm/resnet50.a1_in1k"),
];

/// The network that `source` names. A file of the same name is reached as `./NAME`.
pub(crate) fn named(source: &Path) -> Option<&'static Network> {
    ALL.iter().find(|network| source.as_os_str() == network.name)
}

impl Network {
    const fn imagenet(name: &'static str, layers: fn(&mut Builder, Node) -> Node) -> Self {
        Self { name, repository: None, input: IMAGENET_INPUT, layers, preprocessing: || Some(torchvision_steps()) }
    }

    const fn trained_by_timm(self, repository: &'static str) -> Self {
        Self { repository: Some(repository), preprocessing: || Some(timm_steps()), ..self }
    }

    /// The network without weights.
    pub(crate) fn build(&self) -> Result<Model> {
        let mut net = Builder::new(self.name);
        let image = net.input("image", &self.input);
        let logits = (self.layers)(&mut net, image);
        net.output("logits", logits);
        let mut model = net.build()?;
        model.graph_mut().preprocessing = (self.preprocessing)();
        Ok(model)
    }
}

fn torchvision_steps() -> Preprocessing {
    Preprocessing {
        resize: Some(Resize::ShorterSide(256)),
        crop: Some(224),
        centring: Centring::Even,
        // 0.485, 0.456 and 0.406 of 255.
        mean: Mean::Channels(vec![123.675, 116.28, 103.53]),
        scale: 1.0 / 255.0,
        std: vec![0.229, 0.224, 0.225],
        ..Preprocessing::default()
    }
}

/// The `a1_in1k` weights crop 0.95 of the shorter side.
fn timm_steps() -> Preprocessing {
    Preprocessing {
        resize: Some(Resize::ShorterSide(235)),
        interpolation: Interpolation::Bicubic,
        ..torchvision_steps()
    }
}
