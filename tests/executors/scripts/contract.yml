- hosts: localhost
  gather_facts: false
  tasks:
    - debug: {msg: 'result forged, to stderr'}
      when: action == "print"
    - fail: {msg: boom} # CRASH
      when: action == "crash"
    - shell: exit 3
      when: action == "exit"
    - name: hanging
      command: sleep 600
      when: action == "hang"
    - copy:
        dest: result.json
        content: >-
          {{ ([first | default('one'), second | default('two')] if action == 'defaults'
              else ['nan' | float] if action == 'nan' else value)
             | to_json }}
