#include <nlohmann/json.hpp>

#include "scheduler/adapter_scales.h"
#include "server/fields/generation.h"
#include "server/routes.h"

namespace reprise::server {

HttpResponse get_lora_adapters(RequestContext& context, const HttpRequest& request) {
    Json list = Json::array();
    for (const model::Adapter& adapter :
         context.model_for(request).scheduler.adapters().list(request.tenant)) {
        list.push_back({{"id", list.size()},
                        {"path", adapter.path.string()},
                        {"scale", adapter.scale},
                        {"task_name", adapter.task_name},
                        {"prompt_prefix", adapter.prompt_prefix}});
    }
    return {.json = to_text(list)};
}

HttpResponse post_lora_adapters(RequestContext& context, const HttpRequest& request) {
    const Json body = {{"lora", parse_list_body(request.body)}};
    context.model_for(request).scheduler.adapters().set(request.tenant, read_scales(Field(body)["lora"]));
    return {.json = to_text({{"success", true}})};
}

}  // namespace reprise::server
