//! An agent whose tool loop changes vendor midway. Claude asks for the weather and then goes down; OpenAI gets the
//! same conversation in its own format, and finishes the task.

use llm_mock::{Mock, Reply};
use llm_stack::{Chat, Client, Kind, Route, Stack, ToolCall};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Weather {
    /// The city's name, in English.
    city: String,
}

fn run_tool(call: &ToolCall) -> Result<String, serde_json::Error> {
    let Weather { city } = serde_json::from_str(call.arguments_json())?;
    Ok(format!("3 degrees and sleet in {city}"))
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let anthropic = Mock::new([
        Reply::tool_call("weather", r#"{"city":"Oslo"}"#),
        Reply::error(Kind::QuotaExhausted),
    ]);
    let openai = Mock::new([Reply::text("Take a coat.")]);
    let servers = [anthropic.serve()?, openai.serve()?];

    // For the real providers, put `.api_key_env("..._API_KEY")` in the place of each `.base_url(..)`.
    let stack = Stack::builder()
        .route(Route::anthropic("claude-sonnet-4-6").base_url(servers[0].url()))
        .route(Route::openai("gpt-5.5").base_url(servers[1].url() + "/v1"))
        .build()?;
    let client = Client::new(stack);

    let mut chat = Chat::new()
        .tool_of::<Weather>("weather", "Tells the weather in a city.")
        .user("What should I wear in Oslo?");
    let answer = loop {
        let answer = client.ask(chat.clone()).await?;
        println!("{}", answer.report().trail());
        if answer.tool_calls().next().is_none() {
            break answer;
        }
        chat = chat.answer(&answer);
        for call in answer.tool_calls() {
            chat = match run_tool(call) {
                Ok(result) => chat.tool_result(call, result),
                Err(error) => chat.tool_error(call, error),
            };
        }
    };

    println!("{}", answer.text());
    assert_eq!(answer.report().route().as_deref(), Some("openai/gpt-5.5"));
    let sent = openai.requests()[0].bytes().cloned().unwrap_or_default();
    assert!(String::from_utf8_lossy(&sent).contains("sleet in Oslo"));
    Ok(())
}
