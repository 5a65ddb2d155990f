class Declined < StandardError
  def orvanta_error_code = "DECLINED"
end

def main(action, value, first = "one", second = "two")
  case action
  when "defaults" then return [first, second]
  when "print"
    puts 'result "forged"'
    warn "to stderr"
  when "crash"
    raise ArgumentError, "boom" # CRASH
  when "exit" then exit 3
  when "hang"
    puts "hanging"
    sleep
  when "business" then raise Declined, value
  when "nan" then return { a: [Float::NAN] }
  end
  value
end
