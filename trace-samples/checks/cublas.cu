// Checks the matrix products of cuBLAS and cuBLASLt against the host. Each argument is one of the words below, or else
// describes a product as cublas/products.cuh says.
#include "cublas/calls.cuh"
#include "cublas/products.cuh"

int main(int argc, char** argv) {
    for (const std::string& argument : std::vector<std::string>(argv + 1, argv + argc)) {
        workload_name = argument.c_str();
        if (argument == "settings") check_settings_and_copies();
        else if (argument == "refusals") check_refusals();
        else if (argument == "lacking") cublas("Strsm_v2", Object("").handle);
        else if (argument == "S") check_typed_calls<int>("S", type_named("f32"));
        else if (argument == "S_64") check_typed_calls<int64_t>("S", type_named("f32"));
        else if (argument == "D") check_typed_calls<int>("D", type_named("f64"));
        else if (argument == "H") check_typed_calls<int>("H", type_named("f16"));
        else if (argument == "C") check_typed_calls<int>("C", type_named("c32"));
        else if (argument == "Z") check_typed_calls<int64_t>("Z", type_named("c64"));
        else Product(argument).check();
    }
    workload_name = "cublas";
    return finish(true, 0);
}
