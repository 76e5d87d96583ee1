-- The Lua workload: calls, tables, strings, sorting, closures and errors.
-- "workload.lua ROUNDS" does that many rounds. "workload.lua SECONDS timed" goes on for that much
-- CPU time, and prints what each round took.

local function fibonacci(n)
  if n < 2 then return n end
  return fibonacci(n - 1) + fibonacci(n - 2)
end

local function round()
  local words, counts = {}, {}
  for i = 1, 100 do
    words[i] = string.format("word%d", i * 7919 % 61)
  end
  table.sort(words, function(a, b) return a > b end)
  for word in table.concat(words, " "):gmatch("%w+") do
    counts[word] = (counts[word] or 0) + 1
  end
  for i = 1, 10 do
    assert(not pcall(error, i))
  end
  assert(counts.word1 and fibonacci(15) == 610)
end

if arg[2] == "timed" then
  while os.clock() < tonumber(arg[1]) do
    local start = os.clock()
    for _ = 1, 100 do round() end
    print(os.clock() - start)
  end
else
  for _ = 1, tonumber(arg[1]) do round() end
end
