//! What the probe says, a line at a time.

use crate::model::{Kernel, Resources, Shape};
use std::time::{Duration, SystemTime};

pub enum Message<'a> {
    /// The probe is in a process.
    Hello,
    /// `kernel ID FORM N,N,… NAME` introduces it to this process's later lines. Its name is as the
    /// driver has it.
    Kernel(u64, Kernel),
    /// `calls ID MILLISECONDS COUNT NANOSECONDS`, of calls that were about as long and ended by then.
    Calls {
        id: u64,
        ended: SystemTime,
        count: u64,
        nanoseconds: u64,
    },
    Dropped(u64),
    Problem(&'a str),
    /// Nothing that has ended is still to come.
    Flushed,
}

impl Message<'_> {
    pub fn parse(line: &str) -> Option<Message<'_>> {
        let (kind, rest) = line.split_once(' ').unwrap_or((line, ""));
        let mut words = rest.splitn(4, ' ');
        let mut number = || words.next()?.parse::<u64>().ok();
        Some(match kind {
            "hello" => Message::Hello,
            "kernel" => Message::Kernel(
                number()?,
                kernel(words.next()?, words.next()?, words.next()?)?,
            ),
            "calls" => Message::Calls {
                id: number()?,
                ended: SystemTime::UNIX_EPOCH + Duration::from_millis(number()?),
                count: number().filter(|count| *count > 0)?,
                nanoseconds: number()?,
            },
            "dropped" => Message::Dropped(number()?),
            "problem" => Message::Problem(rest),
            "flushed" => Message::Flushed,
            _ => return None,
        })
    }
}

fn kernel(form: &str, numbers: &str, name: &str) -> Option<Kernel> {
    let numbers: Vec<u64> = numbers.split(',').map_while(|it| it.parse().ok()).collect();
    let [
        x,
        y,
        z,
        width,
        height,
        depth,
        registers,
        shared_bytes,
        local_bytes,
    ] = numbers.try_into().ok()?;
    let (outer, inner) = ([x, y, z], [width, height, depth]);
    Some(Kernel {
        name: name.to_owned(),
        parameters: String::new(),
        shape: match form {
            "grid" => Shape::Grid {
                blocks: outer,
                threads: inner,
            },
            "range" => Shape::Range {
                global: outer,
                local: inner,
            },
            _ => Shape::Bytes(x),
        },
        resources: (form == "grid").then_some(Resources {
            registers,
            shared_bytes,
            local_bytes,
        }),
    })
}
