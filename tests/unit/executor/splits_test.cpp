// The executor on a graph that is cut into splits. These tests play llama.cpp's scheduler and a GPU.

#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <ggml-cpp.h>
#include <gtest/gtest.h>

#include <array>
#include <initializer_list>
#include <utility>

#include "base/error.h"
#include "executor/executor.h"

namespace reprise::executor {
namespace {

/// Computes `first = 2 x` and `second = first + 1`, and then in another split `last = 3 copy`, where `copy`
/// is an input that the scheduler fills in between the two.
class Splits : public testing::Test {
protected:
    static void SetUpTestSuite() { ggml_backend_load_all(); }

    Splits() { executor.act_as_cpu_share(); }

    [[nodiscard]] ggml_tensor* input() const { return ggml_new_tensor_1d(context.get(), GGML_TYPE_F32, 1); }
    static float& value(ggml_tensor* tensor) { return *static_cast<float*>(tensor->data); }

    /// Shows all nodes of a CPU split, and then computes it.
    void compute_split(std::initializer_list<ggml_tensor*> nodes) {
        ggml_cgraph* graph = ggml_new_graph_custom(context.get(), nodes.size(), false);
        for (ggml_tensor* node : nodes) {
            if (!is_reused) node->flags |= GGML_TENSOR_FLAG_COMPUTE;
            executor.visit(*node);
            ggml_graph_add_node(graph, node);
        }
        ggml_backend_graph_compute(cpu.get(), graph);
    }

    /// Memory that is not the host's, as far as ggml says. Null if this build has none without a GPU.
    [[nodiscard]] ggml_backend_buffer_ptr device_buffer() const {
        ggml_backend_dev_t device = ggml_backend_get_device(cpu.get());
        const auto extras =
            reinterpret_cast<ggml_backend_dev_get_extra_bufts_t>(ggml_backend_reg_get_proc_address(
                ggml_backend_dev_backend_reg(device), "ggml_backend_dev_get_extra_bufts"));
        ggml_backend_buffer_type_t type = *extras(device);
        return ggml_backend_buffer_ptr(type != nullptr ? ggml_backend_buft_alloc_buffer(type, 64) : nullptr);
    }

    ggml_backend_ptr cpu{ggml_backend_init_by_type(GGML_BACKEND_DEVICE_TYPE_CPU, nullptr)};
    ggml_context_ptr context{ggml_init({.mem_size = 1U << 20U, .mem_buffer = nullptr, .no_alloc = true})};
    ggml_tensor* x = input();
    ggml_tensor* first = ggml_scale(context.get(), x, 2);
    ggml_tensor* second = ggml_scale_bias(context.get(), first, 1, 1);
    ggml_tensor* copy = input();
    ggml_tensor* last = ggml_scale(context.get(), copy, 3);
    ggml_backend_buffer_ptr memory{ggml_backend_alloc_ctx_tensors(context.get(), cpu.get())};
    Executor executor{2};
    bool is_reused = false;
};

TEST_F(Splits, AFusedOpEndsWithItsSplitAlsoInAReusedGraph) {
    const auto run_graph = [&](float start) {
        value(x) = start;
        compute_split({first, second});
        value(copy) = value(second) + 10;
        compute_split({last});
        is_reused = true;
        EXPECT_EQ(value(last), 3 * (2 * start + 11));
    };
    executor.run([&] { run_graph(1); });
    executor.run([&] {
        run_graph(2);
        run_graph(3);
    });
    EXPECT_EQ((std::array{first->op, second->op, last->op}),
              (std::array{GGML_OP_CUSTOM, GGML_OP_SCALE, GGML_OP_CUSTOM}));
}

TEST_F(Splits, ANodeWithAnyTensorOnADeviceIsNeitherChangedNorRead) {
    const ggml_backend_buffer_ptr device = device_buffer();
    if (!device) GTEST_SKIP() << "this build of llama.cpp has only host memory";
    const auto on_device = [&](ggml_tensor* tensor) {  // It has no data, so to read it would crash.
        tensor->buffer = device.get();
        return tensor;
    };
    ggml_tensor* wholly = on_device(ggml_scale(context.get(), on_device(input()), 2));
    ggml_tensor* into_host = ggml_cpy(context.get(), wholly, copy);

    executor.run([&] {
        for (ggml_tensor* node : {wholly, into_host}) {
            node->flags |= GGML_TENSOR_FLAG_COMPUTE;
            const ggml_tensor before = *node;
            executor.visit(*node);
            EXPECT_EQ(std::pair(node->op, node->flags), std::pair(before.op, before.flags));
        }
        value(copy) = 5;
        compute_split({last});
    });
    EXPECT_EQ(last->op, GGML_OP_CUSTOM);
    EXPECT_EQ(value(last), 15);
    EXPECT_TRUE(executor.inexact_operations().empty());
}

TEST_F(Splits, AnExpertThatDoesNotExistIsAnError) {
    ggml_tensor* experts = ggml_new_tensor_3d(context.get(), GGML_TYPE_F32, 1, 1, 2);
    ggml_tensor* chosen = ggml_new_tensor_1d(context.get(), GGML_TYPE_I32, 1);
    ggml_tensor* product = ggml_mul_mat_id(context.get(), experts, x, chosen);
    const ggml_backend_buffer_ptr more(ggml_backend_alloc_ctx_tensors(context.get(), cpu.get()));
    ggml_backend_tensor_set(experts, std::array{4.0F, 7.0F}.data(), 0, ggml_nbytes(experts));
    value(x) = 2;
    const auto multiply = [&](int32_t expert) {
        ggml_backend_tensor_set(chosen, &expert, 0, sizeof expert);
        executor.run([&] { compute_split({product}); });
        return value(product);
    };
    EXPECT_EQ(multiply(1), 14);
    EXPECT_THROW(multiply(2), Error);
    EXPECT_THROW(multiply(-1), Error);
    EXPECT_EQ(multiply(0), 8);
}

}  // namespace
}  // namespace reprise::executor
