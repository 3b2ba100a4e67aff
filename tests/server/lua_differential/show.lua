-- Writes values with all their digits, and tables in the order of `pairs`.
local function show(value)
    if type(value) == "table" then
        local fields = {}
        for key, item in pairs(value) do
            fields[#fields + 1] = show(key) .. "=" .. show(item)
        end
        return "{#" .. #value .. " " .. table.concat(fields, " ") .. "}"
    elseif type(value) == "number" then
        -- The sign of a NaN depends on the compiler.
        return value ~= value and "nan" or string.format("%.17g", value)
    elseif type(value) == "string" then
        return "'" .. value .. "'"
    end
    return type(value) == "boolean" and tostring(value) or type(value)
end

local function show_all(...)
    local shown = {}
    for at = 1, select("#", ...) do
        shown[at] = show((select(at, ...)))
    end
    return table.concat(shown, ", ")
end
