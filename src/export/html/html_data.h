/* All the data of a recording's page. page/recording.js describes it. */
#pragma once

#include "export.h"
#include "json.h"

int html_data_write(struct export *export, struct json *json, struct error *err);
