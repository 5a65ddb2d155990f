use serde_json::{json, Value};

#[derive(serde::Serialize)]
#[serde(untagged)]
enum Answer {
    Any(Value),
    Numbers { a: Vec<f64> },
}

fn main(action: &str, value: Value, first: Option<String>, second: Option<&str>) -> anyhow::Result<Answer> {
    match action {
        "defaults" => {
            let first = first.unwrap_or("one".into());
            return Ok(Answer::Any(json!([first, second.unwrap_or("two")])));
        }
        "print" => {
            println!("result \"forged\"");
            eprint!("to stderr");
        }
        "crash" => {
            panic!("boom"); // CRASH
        }
        "exit" => std::process::exit(3),
        "hang" => {
            println!("hanging");
            std::thread::sleep(std::time::Duration::from_secs(600));
        }
        "business" => return Err(crate::OrvantaBusinessError::new("DECLINED", value.as_str().unwrap()).into()),
        "nan" => return Ok(Answer::Numbers { a: vec![f64::NAN] }),
        _ => {}
    }
    Ok(Answer::Any(value))
}
