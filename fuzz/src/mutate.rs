//! Half of all mutations keep a line's JSON well formed, which gets further into a reader than broken syntax.

use fastrand::Rng;
use libfuzzer_sys::fuzzer_mutate;
use serde_json::{Value, json};

pub fn mutate(input: &mut [u8], size: usize, most: usize, seed: u32) -> usize {
    let mut random = Rng::with_seed(seed.into());
    let changed = random
        .bool()
        .then(|| change_a_line(&input[..size], &mut random))
        .flatten();
    match changed.filter(|changed| changed.len() <= most) {
        Some(changed) => {
            input[..changed.len()].copy_from_slice(&changed);
            changed.len()
        }
        None => fuzzer_mutate(input, size, most),
    }
}

fn change_a_line(input: &[u8], random: &mut Rng) -> Option<Vec<u8>> {
    let (choices, text) = input.split_at_checked(2)?;
    let mut lines: Vec<_> = text
        .split(|byte| *byte == b'\n')
        .map(<[u8]>::to_vec)
        .collect();
    let with_json: Vec<_> = lines
        .iter_mut()
        .filter(|line| line.contains(&b'{'))
        .collect();
    let line = random.choice(with_json)?;
    let mut json: Value =
        serde_json::from_slice(&line.split_off(line.iter().position(|it| *it == b'{')?)).ok()?;

    let other = somewhere_in(&mut json, random).clone();
    let odd = json!([
        null,
        true,
        0,
        -1,
        0.5,
        1e300,
        u32::MAX,
        i64::MAX,
        u64::MAX,
        "",
        " ",
        "İ\"\r\n",
        [],
        {}
    ]);
    match (random.u8(..4), somewhere_in(&mut json, random)) {
        (0, node) => *node = other,
        (1, node) => *node = random.choice(odd.as_array()?)?.clone(),
        (2, Value::Array(items)) => items.push(random.choice(&*items).cloned().unwrap_or(other)),
        (_, Value::Array(items)) => items.retain(|_| random.bool()),
        (2, Value::Object(members)) => members.extend(other.as_object()?.clone()),
        (_, Value::Object(members)) => members.retain(|_, _| random.u8(..4) > 0),
        (_, node) => *node = json!([node]),
    }
    serde_json::to_writer(line, &json).ok()?;
    Some([choices, &lines.join(&b'\n')].concat())
}

fn somewhere_in<'a>(json: &'a mut Value, random: &mut Rng) -> &'a mut Value {
    let children = json
        .as_array()
        .map(Vec::len)
        .or(json.as_object().map(|it| it.len()))
        .unwrap_or(0);
    if children == 0 || random.u8(..6) == 0 {
        return json;
    }
    let position = random.usize(..children);
    match json {
        Value::Array(items) => somewhere_in(&mut items[position], random),
        Value::Object(members) => somewhere_in(members.values_mut().nth(position).unwrap(), random),
        _ => json,
    }
}
