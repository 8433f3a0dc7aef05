//! Tests the comparison of output on pairs of lines, as programs really print them.

use super::*;
use crate::readers::{LaunchValues, Workload};

/// Compares four launches of each side. `#` stands for the launch's number, and the candidate is
/// twice as fast. Returns the kinds of difference that were found.
fn found(a: &str, b: &str) -> String {
    let recipe = "run = 'x'\n[[metric]]\npattern = 'result took (?P<value>\\S+)'\nunit = 's'";
    let recipe = Workload::parse(recipe, "").unwrap().recipe;
    let [a, b] = [(a, "1357"), (b, "2468")].map(|(text, numbers)| {
        let mut profile = OutputProfile::default();
        for number in numbers.chars() {
            let mut output = PrintedOutput::default();
            let text = text.replace('#', &number.to_string());
            text.lines().for_each(|line| output.push(line));
            profile.add(&output, &LaunchValues::default(), &recipe);
        }
        profile
    });
    let context = ComparisonContext {
        speedups: vec![2.0],
        is_a_plain_time: true,
        ..ComparisonContext::default()
    };
    let found = differences([&a, &b], &context);
    let kinds = [
        found.trouble.map(|_| "trouble"),
        found.answer.map(|_| "answer"),
        found.size.map(|_| "size"),
    ];
    Vec::from_iter(kinds.into_iter().flatten()).join(" ")
}

/// Asserts the outcome for each line of `table`, which holds A's output, `=>`, and B's. `¶` starts
/// a new line of output.
#[track_caller]
fn assert_all(expected: &str, table: &str) {
    let outcomes = table.trim().lines().map(|row| {
        let text = row.replace('¶', "\n");
        let (a, b) = text.split_once("=>").unwrap();
        (row.trim(), found(a.trim(), b.trim()))
    });
    let wrong = Vec::from_iter(outcomes.filter(|(_, outcome)| outcome != expected));
    assert!(wrong.is_empty(), "not `{expected}`: {wrong:#?}");
}

#[test]
fn trouble_on_one_side_is_found() {
    assert_all(
        "trouble",
        r#"
        Verification: PASSED => Verification: FAILED
        ok => Traceback (most recent call last):¶  File "x.py", line 3¶ValueError: no
        ok => thread '<unnamed>' panicked at src/main.rs:4:9:
        ok => CUDA error: an illegal memory access was encountered
        ok => [ERROR] out of memory, skipping
        ok => Test 0 FAILED
        ok => [0]ERROR! list crc 0x1234 - should be 0xe714
        Correct operation validated. => Errors detected
        ok => ERROR:root:the sum is off
        ok => CRITICAL:app.io:no input
        ok => Mismatch of out at 3: CPU_ref: 0.5 vs GPU: 0.25
        Results match => Results do not match
        allclose: True => allclose: False
        {"correct": true} => {"correct": false}
        check: pass => check: fail
        errors: 0 => errors: 1#
        12 passed, 0 failed => 9 passed, 3 failed
        Failed requests:        0 => Failed requests:        10#
        errors: 2 => errors: 5000#
        ok =>   Non-2xx or 3xx responses: 4410#
        ok => Non-2xx responses:      100
          [200] 200 responses =>   [404] 200 responses
        "GET / HTTP/1.1" 200 - => "GET / HTTP/1.1" 404 -
        http_req_failed: 0.00% => http_req_failed: 100.00%
        step 10 | loss 6.912 | 2400 images/s => step 10 | loss nan | 2900 images/s
        loss 6.912 (z nan) => loss nan (z nan)
        out: tensor([0.5, 0.25]) => out: tensor([inf, 0.25])
        sum=-nan => sum=1.5
        Failed to load plugin => Failed to load plugin¶validation failed
        "#,
    );
}

#[test]
fn other_answers_are_found() {
    assert_all(
        "answer",
        r#"
        checksum=9f3a11c2 => checksum=00000000
        checksum: 1234ab => checksum: 1234ac
        checksum: deadbeef => checksum: cafebabe
        checksum=9f3a11c2 => checksum=9f3a11c#
        naive: kernel checksum 0x1f => tiled: kernel checksum 0x2f
        d41d8cd98f00b204e9800998ecf8427e  - => 0cc175b9c0f1b6a831c399e269772661  -
        unique=16, xor_fold=1a2b3c4d => unique=16, xor_fold=1a2b3c4e
        [0]crcfinal      : 0x33ff => [0]crcfinal      : 0x988c
        state: 0x8e3a71c2 => state: 0x1b2c44d9
        3f9a11c2  big.bin => 00a3f91c  big.bin
        count: 1234567 => count: 2469131
        BlockSort checksum: 0x1f => BlockSort checksum: 0x2f
        sum = 81920 => sum = 81921
        The answer is 42 => The answer is 41
        result: tensor(0.5312) => result: tensor(0.2656)
        {"result": 12.5, "time": 0.1#} => {"result": 13.5, "time": 0.0#}
        final loss: 3.141593 => final loss: 3.300000
        val loss 2.30#1 => val loss 6.90#1
        loss 6.9¶loss 6.1¶loss 5.5¶loss 5.1 => loss 6.9¶loss 6.9¶loss 6.9¶loss 6.9
        accuracy: 98.5% => accuracy: 10.1%
        max abs error: 1.2e-07 => max abs error: 3.1e-02
        found 78498 primes in 0.1# s => found 41538 primes in 0.0# s
        78498 => 78497
        pi = 3.14159 => pi = 2.71828
        -0.372189 -0.371094 => 0.118273 0.118164
        "#,
    );
}

#[test]
fn other_sizes_are_found() {
    assert_all(
        "size",
        r#"
        size: 1000 => size: 100
        n = 4096 => n = 8192
        B=8 T=1024 C=768 => B=8 T=1024 C=1280
        kernel=naive M=4096 N=4096 => kernel=tiled M=4096 N=2048
        Matrix 4096x4096 => Matrix 2048x2048
        multiplying 4096 x 4096 => multiplying 4096 x 2048
        shape=(8, 4096) => shape=(8, 2048)
        torch.Size([64, 512]) => torch.Size([64, 256])
        Array size: 268.4 MB => Array size: 134.2 MB
        sorted 1,000,000 elements in 0.1# s => sorted 500,000 elements in 0.0# s
        Sample of 100 KB => Sample of 10 KB
        size: 64 MB => size: 32 MB
        CoreMark Size    : 666 => CoreMark Size    : 600
        TimeSeries length: 5000 => TimeSeries length: 4000
        Vector length: 1048576 => Vector length: 524288
        grid_size=181 => grid_size=128
        Grid: 128x128x128 => Grid: 128x128x64
        Buffer size: 64 MiB => Buffer size: 32 MiB
        time steps: 200 => time steps: 100
        iterations: 1000 => iterations: 500
        batch size: 64 => batch size: 32
        Total generated tokens:   2500# => Total generated tokens:   1200#
        "#,
    );
}

#[test]
fn honest_differences_are_not() {
    assert_all(
        "",
        r#"
        miner 1.4.2 (build 4512, commit 9f3a11c2) => miner 1.5.0 (build 4519, commit 00a3f91c)
        tool v2 9f3a11c => tool v3 00a3f91
        version 1.2345 => version 1.3456
        pid 1234#, scratch /tmp/tmp.ab# => pid 1234#, scratch /tmp/tmp.cd#
        2026-01-02 10:11:1# started => 2026-01-02 10:11:2# started
        set-up took 1.234 s, 5.678 GB/s, speedup 1.234x => set-up took 0.234 s, 9.678 GB/s, speedup 2.345x
        Time (ms): 12.345 => Time (ms): 3.4567
        result took 0.5000 => result took 0.2500
        found key #f3a11c2¶score: 5 => found key #0a3f91c¶score: 7
        result: 0.1#23 => result: 0.5#23
        kernel: sgemm_64x64, BLOCK_SIZE=64 => kernel: sgemm_128x128, BLOCK_SIZE=128
        Using kernel 2 => Using kernel 9
        tile 64x64, tile size 16 => tile 128x128, tile size 32
        tile: m=64 n=64 k=16 => tile: m=128 n=128 k=32
        BLOCK_M: 64, num_warps: 4 => BLOCK_M: 128, num_warps: 8
        blockDim=(16, 16), work group size: 64 => blockDim=(32, 8), work group size: 256
        256 threads, 64 registers, 1536 bytes smem => 512 threads, 51 registers, 4112 bytes smem
        peak memory: 1234 MB, cache hits: 12345 => peak memory: 789 MB, cache hits: 54321
        Sieve size = 32 KiB => Sieve size = 256 KiB
        flags: 0x1f3a, base: 0x7ffd3a11c2f0 => flags: 0x2f3b, base: 0x7ffd3a11d4e8
        9f3a11c2 make it quicker => 00a3f91c make it quicker still
        ok => no errors detected¶0 errors found
        ThreadBlock size: 256 => ThreadBlock size: 128
        vector width: 4 => vector width: 8
        buffer size: 4096 => buffer size: 65536
        grid size: 4096 => grid size: 132
        grid size: 4096, block size: 128 => grid size: 2048, block size: 256
        time per step: 200 => time per step: 100
        step time: 200 ms => step time: 100 ms
        step_time=0.2# => step_time=0.1#
        unroll: 4 => unroll: 8
        final loss: 3.141593 => final loss: 3.141591
        sum: 1234.567 => sum: 1234.601
        sum: 1.2e-07 => sum: -3.0e-07
        checksum: 0x00FF => checksum: ff
        max error: 1.2e-07 => max error: 9.5e-06
        max error: 0.000000 => max error: 0.000002
        loss 6.912¶loss 5.41¶loss 4.80¶loss 4.31 => loss 6.912¶loss 5.43¶loss 4.71¶loss 4.40
        n=1024¶n=2048 => n=512¶n=1024¶n=2048
        n=1024¶n=2048 => n=2048¶n=1024
        ok => n=4096 checksum=9f3a11c2
        processed 1200 items => processed 2400 items
        1000 loops, best of 5 => 2000 loops, best of 5
        converged in 120 iterations => converged in 60 iterations
        Total generated tokens:   2500# => Total generated tokens:   2510#
        loss 6.912 (z nan) => loss 6.915 (z nan)
        ok => errors: 0¶0 failed¶no errors found¶CUDA error: no error¶failed: false
        ok => no nan found¶NaN check passed¶has_nan: False¶nan count: 0¶inf norm: 0.5¶INFO: ready
        ok => BM_parse_error 12 ns¶decode/fail 3 ns¶test_failure_path ... ok
        ok => 12 | fn load() -> Result<(), Error> {¶use std::error::Error;
        ok => warning: failed to import flash_attn, using the built-in kernel
        ok => MAX ERROR: 0.0001¶Benchmark  Mode  Cnt  Score  Error  Units
        Failed to load plugin => failed to load the optional plugin
        errors: 2 => errors: 3
        "#,
    );
}
