//! Disassembles one kernel of a cubin with NVIDIA's `nvdisasm`.

use bench_core::{regex, text};
use std::path::{Path, PathBuf};
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(30);

/// One instruction of a kernel's machine code.
pub struct Instruction {
    /// Its opcode. That of a tensor core keeps its modifiers, since they name the types.
    pub kind: String,
    /// The instruction without what any edit changes: its address, registers' numbers and labels.
    pub text: String,
    /// The file and the line of source that it was compiled from.
    pub source: Option<(PathBuf, u32)>,
}

/// Returns the instructions of a kernel, by the first of `tools` that knows the cubin's architecture.
pub async fn of(tools: &[PathBuf], cubin: &Path, symbol_index: usize) -> Option<Vec<Instruction>> {
    for tool in tools {
        let mut command = tokio::process::Command::new(tool);
        command.args(["--print-code", "--print-line-info", "--cuda-function-index"]);
        let output = command
            .arg(symbol_index.to_string())
            .arg(cubin)
            .kill_on_drop(true)
            .output();
        if let Ok(output) = tokio::time::timeout(TIMEOUT, output).await.ok()?
            && output.status.success()
        {
            return Some(parse(&text::decode(&output.stdout))).filter(|it| !it.is_empty());
        }
    }
    None
}

fn parse(listing: &str) -> Vec<Instruction> {
    let location = regex!(r#"^\s*//## File "([^"]*)", line (\d+)"#);
    let instruction = regex!(r"^\s*/\*[0-9a-f]{4,}\*/\s+((?:@\S+\s+)?((\w+)[\w.]*).*?)\s*;");
    let noise = regex!(r"\b(U?[RP]|B|SB)\d+\b|\.reuse|`\(.*\)");
    let (mut source, mut instructions) = (None, Vec::new());
    for line in listing.lines() {
        if let Some(found) = location.captures(line) {
            source = found[2]
                .parse()
                .ok()
                .map(|it| (PathBuf::from(&found[1]), it));
        } else if line.ends_with("@function") {
            // The compiler's own helpers, as for division, follow the kernel and name no line.
            source = None;
        } else if let Some(found) = instruction.captures(line) {
            let kind = match &found[3] {
                // The compiler loads constants in this way, whatever types the kernel uses.
                "HFMA2" if found[1].contains("-RZ, RZ,") => "HFMA2 as MOV",
                opcode if opcode.ends_with("MMA") => &found[2],
                opcode => opcode,
            };
            instructions.push(Instruction {
                kind: kind.to_owned(),
                text: noise.replace_all(&found[1], "$1").trim().to_owned(),
                // The padding at a kernel's end belongs to no line.
                source: source.clone().filter(|_| kind != "NOP"),
            });
        }
    }
    instructions
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn instructions_keep_their_line_and_lose_their_registers() {
        let listing = "k:\n\t//## File \"/a b/k.cu\", line 7\n  /*0010*/  @!P0 FMUL.FTZ R5, R0.reuse, UR6 ;\n\
            .L_x_0:\n  /*0020*/  HMMA.16816.F32.BF16 R4, R8, R2, RZ ;\n  /*0030*/  BRA `(.L_x_0);\n  /*0040*/  NOP;";
        let found = parse(listing);
        assert_eq!(
            Vec::from_iter(found.iter().map(|it| format!("{}: {}", it.kind, it.text))),
            [
                "FMUL: @!P FMUL.FTZ R, R, UR",
                "HMMA.16816.F32.BF16: HMMA.16816.F32.BF16 R, R, R, RZ",
                "BRA: BRA",
                "NOP: NOP"
            ]
        );
        assert_eq!(found[1].source, Some(("/a b/k.cu".into(), 7)));
        assert_eq!(found[3].source, None);
    }
}
