// Standard errors and diagnostics.
#pragma once
