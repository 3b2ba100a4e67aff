-- Makes the stock redis_exporter report pagedis's INFO vm:
--
--     redis_exporter --script conf/prometheus/vm.lua
--
-- Each numeric field becomes redis_script_values{key="FIELD"}. The text of vm_state becomes the key
-- vm_state_STATE, such as vm_state_full, with the value 1.

---@type string[] Names and values in turn.
local metrics = {}
for name, value in string.gmatch(redis.call('INFO', 'vm'), '(vm_[%w_]+):([^\r]*)') do
    if name == 'vm_state' then
        name, value = 'vm_state_' .. value, '1'
    end
    if tonumber(value) then
        table.insert(metrics, name)
        table.insert(metrics, value)
    end
end
return metrics
