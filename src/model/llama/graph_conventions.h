#pragma once

#include "executor/graph_conventions.h"

namespace reprise::model {

/// The tensor names and the form of attention masks in llama.cpp's language model graphs.
executor::GraphConventions graph_conventions();

}  // namespace reprise::model
