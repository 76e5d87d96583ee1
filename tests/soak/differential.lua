-- Prints a digest of each round of work: strings, numbers, sorting, errors, coroutines and the
-- collector. Lua leaves errors and yields by longjmp. It ends with an unusual status.

local digest = 0

local function mix(value)
  for _, byte in ipairs{tostring(value):byte(1, -1)} do
    digest = (digest ~ byte) * 0x100000001b3
  end
end

local function nest(depth)
  if depth == 0 then error{code = digest} end
  return 1 + nest(depth - 1)
end

for round = 1, 3000 do
  local words = {}
  for i = 1, 100 do
    words[i] = ("%x %.17g"):format(digest % 9973 * i, math.sin(round / i))
  end
  table.sort(words, function(a, b) return a > b end)
  mix((table.concat(words):gsub("%d+", function(digits) return #digits end)))
  mix(select(2, pcall(nest, round % 50)).code)
  for square in coroutine.wrap(function() for i = 1, 20 do coroutine.yield(i ^ 2) end end) do
    mix(load("return " .. square .. " // 3")())
  end
  mix(string.unpack("<d", string.pack("<d", round / 7)))
  if round % 100 == 0 then collectgarbage() end
  print(round, digest)
end
os.exit(digest % 64, true)
