#pragma once

#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <ggml-cpp.h>

#include <functional>
#include <numeric>
#include <vector>

#include "executor/executor.h"
#include "kernels/every_target.h"

namespace reprise::executor {

using kernels::Exact;
using kernels::Numbers;

/// Makes a graph's tensors, and remembers what its inputs are to hold.
class Builder {
public:
    [[nodiscard]] ggml_context* context() const { return context_.get(); }

    template <class T>
    ggml_tensor* given(ggml_type type, const std::vector<int64_t>& shape, const std::vector<T>& values) {
        ggml_tensor* tensor = ggml_new_tensor(context(), type, static_cast<int>(shape.size()), shape.data());
        ggml_set_input(tensor);
        fills_.emplace_back([=] { ggml_backend_tensor_set(tensor, values.data(), 0, ggml_nbytes(tensor)); });
        return tensor;
    }

    /// The numbers depend on the order of calls, and that of a function's arguments differs between machines.
    ggml_tensor* random(const std::vector<int64_t>& shape) {
        const auto count = std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
        return given(GGML_TYPE_F32, shape, kernels::random_numbers(count, fills_.size()));
    }

    [[nodiscard]] ggml_tensor* halves(ggml_tensor* tensor) const {
        return ggml_cast(context(), tensor, GGML_TYPE_F16);
    }

    /// Computes `result`, on `executor` unless that is null.
    Numbers compute(ggml_tensor* result, Executor* executor) {
        ggml_cgraph* graph = ggml_new_graph(context());
        ggml_build_forward_expand(graph, result);
        const ggml_backend_ptr cpu(ggml_backend_init_by_type(GGML_BACKEND_DEVICE_TYPE_CPU, nullptr));
        ggml_backend_t backend = cpu.get();
        const ggml_backend_sched_ptr scheduler(
            ggml_backend_sched_new(&backend, nullptr, 1, GGML_DEFAULT_GRAPH_SIZE, false, false));
        if (executor != nullptr)
            ggml_backend_sched_set_eval_callback(scheduler.get(), Executor::callback, executor);
        ggml_backend_sched_alloc_graph(scheduler.get(), graph);
        for (const auto& fill : fills_) fill();
        ggml_backend_sched_graph_compute(scheduler.get(), graph);
        Numbers numbers(ggml_nelements(result));
        ggml_backend_tensor_get(result, numbers.data(), 0, ggml_nbytes(result));
        return numbers;
    }

private:
    ggml_context_ptr context_{ggml_init({.mem_size = 1U << 20U, .mem_buffer = nullptr, .no_alloc = true})};
    std::vector<std::function<void()>> fills_;
};

using Recipe = std::function<ggml_tensor*(Builder&)>;

inline Numbers compute(const Recipe& recipe, Executor* executor) {
    Builder builder;
    return builder.compute(recipe(builder), executor);
}

}  // namespace reprise::executor
