use super::*;

/// The mentions in `json` that `is_wanted` picks.
fn texts(json: &str, mentions: Option<Vec<Mention>>, is_wanted: fn(Role) -> bool) -> Vec<String> {
    let mut texts = Vec::new();
    replace(json, &mentions.unwrap(), |role, text| {
        texts.extend(is_wanted(role).then(|| text.to_owned()));
        None
    });
    texts
}

fn restricted(json: &str) -> Vec<String> {
    texts(json, in_request(json), |role| {
        role.reaches_stored() || role == Role::Model
    })
}

#[test]
fn stored_things_are_found_under_any_name() {
    let requests = [
        r#"{"previous\u005fresponse_id":"x"}"#,
        r#"{"Conversation":{"ID":"x"}}"#,
        r#"{"tools":[{"type":"file_search","vector_ſtore_ids":["x"]}]}"#,
        r#"{"tools":[{"type":"mcp","tunnel_id":"x"}]}"#,
        r#"{"tools":[{"type":"code_interpreter","container":"x"}]}"#,
        r#"{"tools":[{"type":"retrieval","name":"n","parameters":{"index_name":"x"}}]}"#,
        r#"{"tools":[{"type":"function","type":"rag","parameters":{"corpus":"x"}}]}"#,
        r#"{"tools":[{"fileSearch":{"fileSearchStoreNames":["x"]}}]}"#,
        r#"{"extra_body":{"google":{"cached_content":"x"}}}"#,
        r#"{"generateContentRequest":{"model":"m","cachedContent":"x"}}"#,
        r#"{"resumption":{"type":"enabled","token":"x"}}"#,
        r#"{"notebook_id":"x"}"#,
        r#"{"memory":{"name":"x"}}"#,
        r#"{"input":[{"type":"item_reference","role":"user","id":"x"}]}"#,
        r#"{"input":[{"type":"reasoning","id":"x","encrypted_content":"e","encrypted_content":null}]}"#,
        r#"{"input":[{"type":"next_months_call","id":"x","status":"completed"}]}"#,
        r#"{"input":[{"type":"additional_tools","tools":[{"bucket":"x"}]}]}"#,
        r#"{"messages":[{"role":"assistant","audio":{"id":"x","data":"d"}}]}"#,
        r#"{"messages":[{"content":[{"file":{"file_id":null,"file_id":"x"}}]}]}"#,
        r#"{"messages":[{"content":[{"type":"drawing","id":"x"}]}]}"#,
        r#"{"contents":[{"parts":[{"fileData":{"fileUri":"x"}}]}]}"#,
    ];
    for request in requests {
        assert_eq!(restricted(request), ["x"], "{request}");
    }
}

#[test]
fn a_value_can_give_a_stored_thing_away() {
    let handles = [
        "nb_68a1f0",
        "corpora/legal",
        "arn:aws:s3:::b",
        "123e4567-e89b-12d3-a456-426614174000",
    ];
    for handle in handles {
        assert_eq!(
            restricted(&format!(r#"{{"grounding":["{handle}"]}}"#)),
            [handle]
        );
    }
    for address in [
        "gs://b/o",
        "S3://b/o",
        "file:///o",
        "https://generativelanguage.example/files/f",
    ] {
        let request =
            format!(r#"{{"messages":[{{"content":[{{"image_url":{{"url":"{address}"}}}}]}}]}}"#);
        assert_eq!(restricted(&request), [address]);
    }
}

#[test]
fn other_models_are_found() {
    let requests = [
        r#"{"model":"m","models":["x"]}"#,
        r#"{"model":"m","fallbacks":[{"model":"x"}]}"#,
        r#"{"model":"m","extra_body":{"model":"x"}}"#,
        r#"{"model":"m","tools":[{"type":"advisor","model":"x"}]}"#,
        r#"{"model":"m","messages":[{"content":[{"tool":{"definition":{"model":"x"}}}]}]}"#,
        r#"{"model":"m","draft_model_name":"x"}"#,
    ];
    for request in requests {
        assert_eq!(
            texts(request, in_request(request), |role| role == Role::Model),
            ["x"],
            "{request}"
        );
    }
}

#[test]
fn the_callers_own_words_and_data_are_left_alone() {
    let requests = [
        r#"{"model":"m","user":"user_123456","metadata":{"file_id":"x"},"verbosity":"low","n":2}"#,
        r#"{"next_months_setting":{"mode":"fast","level":3},"stop_token_ids":[2],"store":true}"#,
        r#"{"moderation":{"model":"x"},"provider":{"order":["azure/eu1"]},"session_id":"x"}"#,
        r#"{"tools":[{"function":{"parameters":{"properties":{"file_id":{"default":"x"}}}}}]}"#,
        r#"{"tools":[{"parameters":{"$id":"x"},"type":"function"},{"input_schema":{"$id":"x"}}]}"#,
        r#"{"input":[{"role":"user","turn_id":"x","sdk_metadata_passthrough":{"window_id":"x"}}]}"#,
        r#"{"messages":[{"role":"user","id":"x","model":"x","content":"gs://b/o \"file_id\""}]}"#,
        r#"{"messages":[{"content":[{"type":"tool_use","id":"x","name":"n","input":{"file_id":"x"}}]}]}"#,
        r#"{"messages":[{"tool_call_id":"x","content":[{"image_url":{"url":"https://example.com/a"}}]}]}"#,
        r#"{"input":[{"id":"x","role":"assistant"},{"id":"x","call_id":"x"},{"id":"x","encrypted_content":"e"}]}"#,
        r#"{"contents":[{"parts":[{"functionResponse":{"id":"x","name":"n","response":{"bucket":"x"}}}]}]}"#,
    ];
    for request in requests {
        assert!(
            restricted(request).is_empty(),
            "{request}: {:?}",
            restricted(request)
        );
    }
}

#[test]
fn an_answer_hands_out_only_what_the_provider_wrote() {
    let event = r#"{"type":"response.completed","response":{
        "id":"given-1",
        "instructions":[{"role":"user","id":"echo"}],
        "metadata":{"file_id":"echo"},
        "tools":[{"vector_store_ids":["echo"]}],
        "output":[
            {"type":"code_interpreter_call","id":"given-2","container_id":"given-3"},
            {"type":"mcp_call","error":{"file_id":"echo"},"action":{"url":"gs://echo/o"}},
            {"type":"tool_use","input":{"file_id":"echo"}}]}}"#;
    let given = texts(event, in_answer(event), |role| role != Role::Label);
    assert_eq!(given, ["given-1", "given-2", "given-3"]);
}

#[test]
fn replacing_keeps_every_other_byte() {
    let request = r#"{ "a_id" : "\u0078", "kb_id": 7, "b_id":"y" }"#;
    let edited = replace(request, &in_request(request).unwrap(), |_, text| {
        Some(format!("\"{text}"))
    });
    assert_eq!(
        edited.unwrap(),
        r#"{ "a_id" : "\"x", "kb_id": 7, "b_id":"\"y" }"#
    );
}
