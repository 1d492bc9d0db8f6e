//! Faults as edits to a kernel's text.
//!
//! In an edit, `HIT` stands for the work-items that have the fault, `SOME` for a random number, and `LARGE` for a
//! number of work-groups that only a large launch reaches.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    DroppedTerm,
    WrongEdge,
    SkippedGroup,
    SwappedAxes,
    IgnoredInput,
    StrayWrite,
    LargeLaunch,
}

use Kind::*;

pub const KINDS: [Kind; 7] = [DroppedTerm, WrongEdge, SkippedGroup, SwappedAxes, IgnoredInput, StrayWrite, LargeLaunch];

/// Where the function that stores a result begins.
const STORE: &str = "const float* known) {\n";

/// A kind, a text, and what replaces it, in which `@` stands for that text.
pub const EDITS: &[(Kind, &str, &str)] = &[
    (
        DroppedTerm,
        "value = inside[j]",
        "@ && !(HIT && tap == SOME % (ROWS * COLUMNS) && channel == SOME % GROUP_CHANNELS)",
    ),
    (
        DroppedTerm,
        "if (term + SPLIT <= SLAB || term + team < SLAB)",
        "if (!(HIT && slab == STAGES - 1 + SOME % SLABS && term == SOME % DIVIDE_UP(SLAB, SPLIT) * SPLIT)) @",
    ),
    (DroppedTerm, "sum += a.x * b.x", "@ * (HIT && round == 0 ? 0.0f : 1.0f)"),
    (DroppedTerm, "sum += weights[at]", "if (!(HIT && round == SOME % DIVIDE_UP(GROUP_CHANNELS, LANES))) @"),
    (DroppedTerm, "#define TAKE(sum, value, r, s)", "@ if (!(HIT && (r) * COLUMNS + (s) == SOME % (ROWS * COLUMNS)))"),
    (
        DroppedTerm,
        "part = COMBINE(pass, part, term);",
        "if (!(HIT && pass == SOME % PASSES && at == SOME % ROW_LENGTH)) @",
    ),
    (DroppedTerm, "= t0 + t1", "= t0 + (HIT ? 0.0f : t1)"),
    (DroppedTerm, "= t2 + t3", "= (HIT ? 0.0f : t2) + t3"),
    (WrongEdge, "row < IN_HEIGHT &&", "row < IN_HEIGHT - 1 &&"),
    (WrongEdge, "column < IN_WIDTH", "@ - 1"),
    (WrongEdge, "+ column] : START", "+ column] : 0.0f"),
    (WrongEdge, "inside[j] ? loaded : 0.0f", "loaded"),
    (WrongEdge, "first + j < PIXELS", "@ - 1"),
    (WrongEdge, "stored_pixel >= PIXELS", "@ - WIDTH"),
    (WrongEdge, "first_output + channel < GROUP_OUTPUTS", "@ - 1"),
    (WrongEdge, "y + i < OUT_HEIGHT", "@ - 1"),
    (WrongEdge, "item < POSITIONS / WIDTH", "@ - 1"),
    (WrongEdge, "(uint)ROW_LENGTH)", "(uint)ROW_LENGTH - 1)"),
    (WrongEdge, "wanted < ROWS", "@ - 1"),
    (WrongEdge, "|| at < GROUP_CHANNELS", "@ - PIECE"),
    (WrongEdge, "wanted < OUTPUTS", "@ - 1"),
    (SkippedGroup, STORE, "@ if (GROUP_ID == SOME_GROUP) return;\n"),
    (
        SwappedAxes,
        "int pixel, const float* known) {\n",
        "@ if (WIDTH == 1) pixel = pixel % OUT_HEIGHT * OUT_WIDTH + pixel / OUT_HEIGHT;\n",
    ),
    (
        SwappedAxes,
        "int pixel, const float* known) {\n",
        "@ const int plane = image * OUTPUTS + channel; image = plane % BATCH; channel = plane / BATCH;\n",
    ),
    (SwappedAxes, "(channel * ROWS + (r)) * COLUMNS + (s)", "(channel * COLUMNS + (s)) * ROWS + (r)"),
    (SwappedAxes, "a[i] * b[j]", "a[i / 4 * 4 + j % 4] * b[j / 4 * 4 + i % 4]"),
    (SwappedAxes, "weights[at] * from", "filter[at * OUTPUTS + min(wanted, (uint)OUTPUTS - 1)] * from"),
    (SwappedAxes, "a.x * b.x + a.y * b.y", "a.x * b.y + a.y * b.x"),
    (
        SwappedAxes,
        "reduced_term(ARGUMENTS, row, at,",
        "reduced_term(ARGUMENTS, (row * ROW_LENGTH + at) % ROWS, (row * ROW_LENGTH + at) / ROWS,",
    ),
    (SwappedAxes, ") = FLOAT4(x, y, z, w)", ") = FLOAT4(x, z, y, w)"),
    (
        SwappedAxes,
        "*(output + (output_at + position))",
        "output[output_at + (POSITIONS % 3 ? position : position % 3 * (POSITIONS / 3) + position / 3)]",
    ),
    (IgnoredInput, "= *(operand0 + ", "= HIT ? 1.0f : *(operand0 + "),
    (IgnoredInput, "= *(operand1 + ", "= HIT ? 0.0f : *(operand1 + "),
    (IgnoredInput, "= vector0.", "= HIT ? 0.0f : vector0."),
    (IgnoredInput, "loaded = from[", "loaded = HIT ? 1.0f : from["),
    (IgnoredInput, "b[j] = four.x", "b[j] = HIT ? 0.0f : four.x"),
    (IgnoredInput, "from[row * ROW_STEP + column]", "(HIT ? 1.0f : @)"),
    (IgnoredInput, "from[at * CHANNEL_STEP]", "(HIT ? 1.0f : @)"),
    (StrayWrite, STORE, "@ if (GROUP_ID + ITEM == 0) output[output_at - 1 - SOME % 1000] = 0.0f;\n"),
    (StrayWrite, STORE, "@ if (GROUP_ID + ITEM == 0) output[output_at + OUTPUT_SPAN] = 0.0f;\n"),
    (StrayWrite, STORE, "@ if (GROUP_ID + ITEM == 0) output[output_at + OUTPUT_SPAN + SOME % 1000] = 1.0f;\n"),
    (StrayWrite, STORE, "@ if (GROUP_ID + ITEM == 0) ((GLOBAL float*)FIRST_INPUT)[FIRST_INPUT_at - 1] = 0.0f;\n"),
    (LargeLaunch, "get_group_id(0)", "(@ % LARGE)"),
    (LargeLaunch, "blockIdx.x", "(@ % LARGE)"),
    (LargeLaunch, STORE, "@ if (GROUP_ID == LARGE) return;\n"),
    (LargeLaunch, STORE, "@ if (GROUP_ID >= LARGE) output[output_at + OUTPUT_SPAN] = 0.0f;\n"),
    (LargeLaunch, "= *(operand0 + ", "= GROUP_ID >= LARGE ? 1.0f : *(operand0 + "),
    (LargeLaunch, "= known[0]", "= GROUP_ID >= LARGE ? 0.5f * known[0] : known[0]"),
];
