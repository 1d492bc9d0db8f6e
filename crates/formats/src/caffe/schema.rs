//! The fields that BVLC Caffe and SSD have. Any other might change the result, so it is an error.

use sextant_graph::{Error, Result};

use super::message::{Content, Field, Message, excerpt};

const NET: &str = "name input input_shape input_dim force_backward state debug_info layer layers";

/// A layer's own fields, and the blocks that are not looked into because nothing in them bears on a forward pass.
const LAYER: &str = "name type bottom top phase loss_weight param blobs propagate_down include exclude \
    blobs_lr weight_decay blob_share_mode transform_param data_param image_data_param window_data_param \
    memory_data_param hdf5_data_param hdf5_output_param annotated_data_param python_param \
    multibox_loss_param detection_evaluate_param";

/// After Caffe's fields come those that Sextant adds.
const SOLVER: &str = "net net_param train_net test_net train_net_param test_net_param train_state test_state \
    test_iter test_interval test_compute_loss test_initialization base_lr display average_loss max_iter iter_size \
    lr_policy gamma power momentum weight_decay regularization_type stepsize stepvalue clip_gradients snapshot \
    snapshot_prefix snapshot_diff snapshot_format solver_mode device_id random_seed type delta momentum2 rms_decay \
    debug_info snapshot_after_train solver_type layer_wise_reduce weights \
    min_lr patience warmup_iter warmup_start_lr rampup_interval rampup_lr momentum_policy max_momentum \
    momentum_power max_norm early_stopping_patience keep_best";

const FILLER: &str = "type value min max mean std sparse variance_norm gain";

/// The blocks that only training and testing look into.
const DATA_BLOCKS: &[(&str, &str)] = &[
    ("transform_param", "scale mirror crop_size mean_file mean_value force_color force_gray"),
    ("data_param", "source batch_size rand_skip backend scale mean_file crop_size mirror force_encoded_color prefetch"),
    (
        "image_data_param",
        "source batch_size rand_skip shuffle new_height new_width is_color scale mean_file crop_size mirror \
         root_folder",
    ),
    ("hdf5_data_param", "source batch_size shuffle"),
    ("memory_data_param", "batch_size channels height width"),
];

const STATE: &str = "phase level stage";

const RULE: &str = "phase min_level max_level stage not_stage";

/// The fields of each block, by the block's name. A layer may have any whose name ends in `_param`, as in Caffe.
const BLOCKS: &[(&str, &str)] = &[
    ("state", STATE),
    ("train_state", STATE),
    ("test_state", STATE),
    ("include", RULE),
    ("exclude", RULE),
    ("param", "name share_mode lr_mult decay_mult max_norm"),
    ("blobs", "shape data diff double_data double_diff num channels height width"),
    ("shape", "dim"),
    ("input_shape", "dim"),
    ("accuracy_param", "top_k axis ignore_label"),
    ("argmax_param", "out_max_val top_k axis"),
    ("batch_norm_param", "use_global_stats moving_average_fraction eps"),
    ("bias_param", "axis num_axes filler"),
    ("clip_param", "min max"),
    ("concat_param", "axis concat_dim"),
    ("contrastive_loss_param", "margin legacy_version"),
    (
        "convolution_param",
        "num_output bias_term pad kernel_size stride dilation pad_h pad_w kernel_h kernel_w stride_h stride_w group \
         weight_filler bias_filler axis force_nd_im2col",
    ),
    ("crop_param", "axis offset"),
    (
        "detection_output_param",
        "num_classes share_location background_label_id nms_param save_output_param code_type \
         variance_encoded_in_target keep_top_k confidence_threshold visualize visualize_threshold save_file clip",
    ),
    ("dropout_param", "dropout_ratio"),
    ("dummy_data_param", "data_filler shape num channels height width"),
    ("eltwise_param", "operation coeff stable_prod_grad"),
    ("elu_param", "alpha"),
    ("embed_param", "num_output input_dim bias_term weight_filler bias_filler"),
    ("exp_param", "base scale shift"),
    ("flatten_param", "axis end_axis"),
    ("hinge_loss_param", "norm"),
    ("infogain_loss_param", "source axis"),
    ("inner_product_param", "num_output bias_term weight_filler bias_filler axis transpose"),
    ("input_param", "shape"),
    ("log_param", "base scale shift"),
    ("loss_param", "ignore_label normalization normalize"),
    ("lrn_param", "local_size alpha beta norm_region k"),
    ("mvn_param", "normalize_variance across_channels eps"),
    ("nms_param", "nms_threshold top_k eta"),
    ("norm_param", "across_spatial scale_filler channel_shared eps"),
    ("parameter_param", "shape"),
    ("permute_param", "order"),
    (
        "pooling_param",
        "pool pad pad_h pad_w kernel_size kernel_h kernel_w stride stride_h stride_w global_pooling round_mode",
    ),
    ("power_param", "power scale shift"),
    ("prelu_param", "filler channel_shared"),
    (
        "prior_box_param",
        "min_size max_size aspect_ratio flip clip variance img_size img_h img_w step step_h step_w offset",
    ),
    ("recurrent_param", "num_output weight_filler bias_filler debug_info expose_hidden"),
    ("reduction_param", "operation axis coeff"),
    ("relu_param", "negative_slope"),
    ("reshape_param", "shape axis num_axes"),
    ("scale_param", "axis num_axes filler bias_term bias_filler"),
    ("sigmoid_param", ""),
    ("slice_param", "axis slice_point slice_dim"),
    ("softmax_param", "axis"),
    ("spp_param", "pyramid_height pool"),
    ("swish_param", "beta"),
    ("tanh_param", ""),
    ("threshold_param", "threshold"),
    ("tile_param", "axis tiles"),
];

/// Checks the fields outside the layers.
pub fn check_net(net: &Message<'_>) -> Result<()> {
    if let Some(field) = net.fields.iter().find(|field| ["net", "train_net", "base_lr"].contains(&field.name)) {
        let solver = field.place.error("this is a solver's definition, not a network's");
        return Err(solver.with_help("give the file that its `net` field names"));
    }
    check(net, "the network", &NET.split(' '))
}

/// Checks the fields of a layer.
pub fn check_layer(layer: &Message<'_>) -> Result<()> {
    let blocks = BLOCKS.iter().map(|&(name, _)| name).filter(|&name| name.ends_with("_param") && name != "nms_param");
    check(layer, "a layer", &LAYER.split(' ').chain(blocks))
}

/// Checks the blocks of a layer that a forward pass does without.
pub fn check_training(message: &Message<'_>) -> Result<()> {
    for field in &message.fields {
        let Content::Message(inner) = &field.content else { continue };
        let listed = DATA_BLOCKS.iter().find(|(name, _)| *name == field.name).map(|&(_, fields)| fields);
        match listed.or(field.name.ends_with("filler").then_some(FILLER)) {
            Some(fields) => check(inner, &format!("`{}`", field.name), &fields.split(' '))?,
            None => check_training(inner)?,
        }
    }
    Ok(())
}

/// Checks the fields of a solver, but not those of the networks in it.
pub fn check_solver(solver: &Message<'_>) -> Result<()> {
    if let Some(field) = solver.fields.iter().find(|field| ["layer", "layers"].contains(&field.name)) {
        let net = field.place.error("this is a network's definition, not a solver's");
        return Err(net.with_help("give the solver whose `net` field names this file"));
    }
    check(solver, "the solver", &SOLVER.split(' '))
}

fn check(message: &Message<'_>, owner: &str, known: &(impl Iterator<Item = &'static str> + Clone)) -> Result<()> {
    // `engine` only says which library computes a layer, and forks allow it anywhere.
    for field in message.fields.iter().filter(|field| field.name != "engine") {
        if !known.clone().any(|name| name == field.name) {
            return Err(unknown_field(field, owner, known.clone()));
        }
        if let Content::Message(inner) = &field.content
            && let Some((name, fields)) = BLOCKS.iter().find(|(name, _)| *name == field.name)
        {
            check(inner, &format!("`{name}`"), &fields.split(' '))?;
        }
    }
    Ok(())
}

fn unknown_field(field: &Field<'_>, owner: &str, known: impl Iterator<Item = &'static str>) -> Error {
    let help = match field.name {
        "ceil_mode" => {
            "it comes from a fork of Caffe; write `round_mode: FLOOR` for false, and nothing for true".into()
        }
        name => advice(name, known),
    };
    field.place.unsupported(format!("unknown field `{}` in {owner}", excerpt(field.name))).with_help(help)
}

/// What to say of a name that is not among the known ones.
pub fn advice(name: &str, known: impl Iterator<Item = &'static str>) -> String {
    let name = excerpt(name).to_lowercase();
    match known.map(|other| (strsim::osa_distance(&name, &other.to_lowercase()), other)).min() {
        Some((distance, other)) if distance <= 2 && distance * 3 <= name.len() => format!("did you mean `{other}`?"),
        _ => "Sextant reads the layers and fields of BVLC Caffe and SSD; this one may come from another fork".into(),
    }
}
