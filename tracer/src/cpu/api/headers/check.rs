//! Compiles what our declarations claim against CUDA's headers.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::{cublas, driver, graphs, newer, properties, runtime};

pub(in crate::cpu::api) const CUDA_13: &str = "target/cuda13/include";

pub(super) struct Field {
    pub(super) name: &'static str,
    pub(super) paths: &'static [&'static str],
    pub(super) offset: usize,
    pub(super) bytes: usize,
}

/// What must hold in C++ if a structure of ours, of `bytes` bytes, can stand for CUDA's.
pub(super) fn layout_claims(structure: &str, bytes: usize, fields: &[Field]) -> Vec<String> {
    let mut claims = vec![format!("sizeof({structure}) >= {bytes}")];
    for Field { name, paths, offset, bytes } in fields.iter().filter(|at| !at.name.starts_with('_') && at.bytes > 0) {
        for path in if paths.is_empty() { std::slice::from_ref(name) } else { paths } {
            claims.push(format!("offsetof({structure}, {path}) == {offset}"));
            claims.push(format!("sizeof((({structure}*)0)->{path}) == {bytes}"));
        }
    }
    claims
}

/// `headers` is a folder of the repository.
fn assert_headers_agree<const V12: usize, const V13: usize>(headers: &str) {
    let claims = [
        if V13 == 1 { newer::constant_claims() } else { Vec::new() },
        properties::structure_claims::<V12, V13>(),
        runtime::structure_claims::<V12, V13>(),
        runtime::constant_claims(),
        driver::structure_claims::<V12, V13>(),
        driver::constant_claims(),
        graphs::structure_claims::<V12, V13>(),
        graphs::constant_claims(),
    ];
    assert_claims_hold(&claims.concat(), headers);
}

pub(in crate::cpu::api) fn assert_claims_hold(claims: &[String], headers: &str) {
    assert_claims_hold_with(claims, headers, None);
}

/// `library` is the path of one more header to include.
fn assert_claims_hold_with(claims: &[String], headers: &str, library: Option<&Path>) {
    let checks: String = claims.iter().map(|claim| format!("if (!({claim})) puts(\"{claim}\");\n")).collect();
    let includes = ["stddef.h", "stdio.h", "cuda.h", "cuda_runtime_api.h", "fatbinary_section.h"];
    let includes = includes.into_iter().chain(library.and_then(Path::to_str));
    let source =
        includes.map(|name| format!("#include <{name}>\n")).collect::<String>() + &format!("int main() {{\n{checks}}}");

    let folder = warpline_parser::files::private_folder().unwrap();
    fs::write(folder.path().join("claims.cpp"), source).unwrap();
    let mut compiler = Command::new("c++");
    if let Some(folder) = library.and_then(Path::parent) {
        compiler.arg("-idirafter").arg(folder);
    }
    compiler.current_dir(folder.path()).args(["claims.cpp", "-o", "claims", "-I"]);
    let compiled = compiler.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(headers)).output().unwrap();
    assert!(compiled.status.success(), "is CUDA in {headers}? {}", String::from_utf8_lossy(&compiled.stderr));
    let false_claims = Command::new(folder.path().join("claims")).output().unwrap().stdout;
    assert_eq!(String::from_utf8_lossy(&false_claims), "");
}

#[test]
fn the_headers_of_cuda_13_agree() {
    assert_headers_agree::<0, 1>(CUDA_13);
}

#[test]
#[ignore = "needs CUDA 12, which .ci/cuda12.sh installs"]
fn the_headers_of_cuda_12_agree() {
    assert_headers_agree::<1, 0>("target/cuda12/targets/x86_64-linux/include");
}

#[test]
#[ignore = "needs the cuBLAS that comes with PyTorch, which .ci/python.sh installs"]
fn the_headers_of_cublas_agree() {
    let versions = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../target/python/lib")).unwrap();
    let header = versions.flatten().next().unwrap().path().join("site-packages/nvidia/cu13/include/cublasLt.h");
    let claims = [cublas::structure_claims::<0, 1>(), cublas::constant_claims()];
    assert_claims_hold_with(&claims.concat(), CUDA_13, Some(&header));
}
