//! Model folders of format version 1, which every later release must open. They are never remade.

use serde_json::json;

use crate::recorded::{self, Q8, Tolerance};
use crate::sandbox::{CODES, Sandbox, VISION};
use crate::verify::verify;

/// Made from `vision-micro` at calibrated `q4`, where an answer is within 0.07 of the unquantized one.
#[test]
fn a_calibrated_folder_with_a_tower_opens_whole() {
    let sandbox = Sandbox::new();
    assert_eq!(
        verify(&sandbox, "formats/model", "cpu"),
        (Some(0), json!([true, true, true, null]))
    );
    let server = sandbox.serve(&["formats/model", "--device", "cpu", "--vision"]);
    let four_bits = Tolerance { max: 0.07, mean: 0.07 };
    recorded::replay(&recorded::case(VISION, "png/two"), four_bits, |body| server.post(body));
    // Policies name their model by it.
    assert_eq!(server.get("/health").1["model_id"], "4624d3256f597e9f");
}

/// Made from `codes-micro` at `q8`.
#[test]
fn a_version_2_folder_with_a_per_layer_table_opens_whole() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve(&["formats/model-codes", "--device", "cpu"]);
    let mut cases = recorded::cases(CODES);
    cases.retain(|case| case.status == 200);
    recorded::replay(&cases, Q8, |body| server.post(body));
    assert_eq!(verify(&sandbox, "formats/model-codes", "cpu").0, Some(0));
}
