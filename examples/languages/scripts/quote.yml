- hosts: localhost
  gather_facts: false
  tasks:
    - name: Write the result
      ansible.builtin.copy:
        dest: result.json
        content: "{{ (quantity * cents | default(250)) | to_json }}"
